import { FedError } from '../../base/errors.ts';

/**
 * One mapping in a kubeconfig. A field is checked when it is read, so a broken entry fails only the context
 * that uses it. Errors name fields and never show values, which may be secrets.
 */
export interface Section {
  file: string;
  keys: string[];
  /** An empty string is no value, as in kubectl. */
  text(key: string): string | undefined;
  texts(key: string): string[];
  flag(key: string): boolean;
  section(key: string, label?: string): Section;
  sections(key: string): Section[];
  raw(key: string): unknown;
  error: (problem: string) => FedError;
}

export function toSection(value: unknown, file: string, label = ''): Section {
  const error = (problem: string): FedError =>
    new FedError('BadConfig', [label, problem].filter(Boolean).join(': ') + (file && ` (in ${file})`));
  if (typeof (value ?? {}) !== 'object' || Array.isArray(value)) {
    throw error('expected kubeconfig fields such as "name: value"; compare with "kubectl config view"');
  }
  const fields = new Map<string, unknown>(Object.entries(value ?? {}));
  const inner = (key: string): string => `${label} ${key}`.trim();

  function scalar(key: string, item: unknown): string {
    if (typeof (item ?? '') === 'object') throw error(`${key} holds a list or mapping; make it one value`);
    return (item as string | null | undefined) ?? '';
  }

  function list(key: string): unknown[] {
    const items = fields.get(key) ?? [];
    if (!Array.isArray(items)) throw error(`${key} is not a list; start each item with "- "`);
    return items;
  }

  return {
    file,
    keys: [...fields.keys()],
    text: (key) => scalar(key, fields.get(key)) || undefined,
    texts: (key) => list(key).map((item) => scalar(key, item)),
    flag(key) {
      // kubectl reads YAML 1.1, which has these spellings.
      const word = scalar(key, fields.get(key));
      if (!/^(true|yes|y|on|false|no|n|off|)$/i.test(word)) throw error(`set ${key} to true or false`);
      return /^(true|yes|y|on)$/i.test(word);
    },
    section: (key, name = inner(key)) => toSection(fields.get(key), file, name),
    sections: (key) => list(key).map((item) => toSection(item, file, inner(key))),
    raw: (key) => fields.get(key) ?? undefined,
    error,
  };
}
