import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type Document, isPair, isScalar, parseDocument, visit } from 'yaml';
import { FedError } from '../base/errors.ts';

/** The first YAML or JSON document of a kubeconfig. Parser messages quote the text, so none is passed on. */
export function parseKubeconfig(bytes: Uint8Array, file: string): unknown {
  const document = parseYaml(legacyHookDecode(bytes));
  const invalid = (where: string): FedError =>
    new FedError('BadConfig', `the kubeconfig ${file} is not valid YAML; correct ${where}`);
  const [error] = document.errors;
  if (error) throw invalid(`line ${error.linePos?.[0].line}, column ${error.linePos?.[0].col}`);
  visit(document, {
    // A name such as 0123 or 1.30 stays as written. An extension keeps its types, for the program that gets it.
    Scalar(_, node, path) {
      if (!['number', 'boolean'].includes(typeof node.value)) return;
      const inExtension = path.some(
        (outer) => isPair(outer) && isScalar(outer.key) && outer.key.value === 'extension',
      );
      if (!inExtension) node.value = node.source;
    },
  });
  try {
    return document.toJS({ maxAliasCount: 10_000 });
  } catch {
    throw invalid('its aliases, or quote the value that starts with "*"');
  }
}

/** Positions in the result are those of `text`. */
export function parseYaml(text: string): Document {
  // The parser takes no lone CR for a line break, as YAML and kubectl do.
  return parseDocument(text.replaceAll(/\r(?!\n)/g, '\n'), {
    merge: true,
    uniqueKeys: false,
    logLevel: 'silent',
  });
}
