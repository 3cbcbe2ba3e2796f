/**
 * Loads and merges kubeconfig files as kubectl does. client-node's loader is not used: it is slow to import, refuses
 * two files that share a name, and ignores `tokenFile` and most impersonation. Its exec login has no
 * KUBERNETES_EXEC_INFO, terminal or deadline.
 */
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type Document, isPair, isScalar, parseDocument, visit } from 'yaml';
import { FedError } from '../../base/errors.ts';
import { fileProblem } from './credentials.ts';
import { type Section, toSection } from './section.ts';

export type EntryKind = 'cluster' | 'user' | 'context';

export interface Kubeconfig {
  /** Sorted. */
  contextNames: string[];
  currentContext: string | undefined;
  /** The files that were looked for, and those of them that exist. */
  searched: string[];
  found: string[];
  env: NodeJS.ProcessEnv;
  /** Throws `BadConfig` if the entry is broken. */
  entry(kind: EntryKind, name: string): Section | undefined;
  /** The entries of this name in every file. The first one counts, and shadows the others. */
  definitions(kind: EntryKind, name: string): Section[];
}

/** Reads `path`, else the files in KUBECONFIG, else ~/.kube/config. The first file to set a name wins. */
export async function loadKubeconfig(
  path: string | undefined,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Kubeconfig> {
  const listed = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter).filter(Boolean) : undefined;
  const paths = path ? [path] : (listed ?? [join(env.HOME || homedir(), '.kube', 'config')]);
  const searched = [...new Set(paths.map((file) => resolve(file)))];
  const roots = (await Promise.all(searched.map((file) => readRoot(file, Boolean(path))))).flat();

  const entries = {
    cluster: index(roots, 'cluster'),
    user: index(roots, 'user'),
    context: index(roots, 'context'),
  };
  return {
    contextNames: [...entries.context.keys()].sort(),
    currentContext: roots.map((root) => root.text('current-context')).find(Boolean),
    searched,
    found: roots.map((root) => root.file),
    env,
    definitions: (kind, name) =>
      (entries[kind].get(name) ?? []).map((item) => item.section(kind, `${kind} "${name}"`)),
    entry(kind, name) {
      const [item, twin] = entries[kind].get(name) ?? [];
      if (twin && twin.file === item?.file)
        throw twin.error(`"${name}" is there twice; remove or rename one`);
      return item?.section(kind, `${kind} "${name}"`);
    },
  };
}

async function readRoot(file: string, required: boolean): Promise<Section[]> {
  let bytes: Buffer;
  try {
    bytes = await readFile(file);
  } catch (cause) {
    if (!required && (cause as NodeJS.ErrnoException).code === 'ENOENT') return [];
    const source = required ? '--kubeconfig' : 'KUBECONFIG';
    throw new FedError(
      'BadConfig',
      `cannot read the kubeconfig ${file}: ${fileProblem(cause)}; check ${source}`,
      { cause },
    );
  }
  return [toSection(parseKubeconfig(bytes, file), file)];
}

function index(roots: Section[], kind: EntryKind): Map<string, Section[]> {
  const byName = new Map<string, Section[]>();
  for (const item of roots.flatMap((root) => root.sections(`${kind}s`))) {
    const name = item.text('name');
    if (name) byName.set(name, [...(byName.get(name) ?? []), item]);
  }
  return byName;
}

/** Reads the first document only. The parser's messages quote the text, so none is passed on. */
function parseKubeconfig(bytes: Uint8Array, file: string): unknown {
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
  // YAML and kubectl take a lone CR for a line break, but this parser does not.
  return parseDocument(text.replaceAll(/\r(?!\n)/g, '\n'), {
    merge: true,
    uniqueKeys: false,
    logLevel: 'silent',
  });
}

/** The value of a YAML or JSON document, or undefined if the text is neither. */
export function tryParseYaml(text: string): unknown {
  const document = parseYaml(text);
  try {
    return document.errors.length === 0 ? document.toJS() : undefined;
  } catch {
    return undefined;
  }
}
