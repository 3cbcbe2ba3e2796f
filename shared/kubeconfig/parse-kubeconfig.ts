import { parseDocument } from 'yaml';
import { FedError } from '../fed-error.ts';

/** The first YAML or JSON document of a kubeconfig. Parser messages quote the text, so none is passed on. */
export function parseKubeconfig(text: string, file: string): unknown {
  // Scalars stay as written, so that a name such as 0123 or 1.30 is not read as a number.
  const document = parseDocument(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    uniqueKeys: false,
    logLevel: 'silent',
  });
  const invalid = (where: string): FedError =>
    new FedError('BadConfig', `the kubeconfig ${file} is not valid YAML; correct ${where}`);
  const [error] = document.errors;
  if (error) throw invalid(`line ${error.linePos?.[0].line}, column ${error.linePos?.[0].col}`);
  try {
    return document.toJS({ maxAliasCount: 10_000 });
  } catch {
    throw invalid('its aliases, or quote the value that starts with "*"');
  }
}
