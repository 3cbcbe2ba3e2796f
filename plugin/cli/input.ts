import { createInterface } from 'node:readline';
import { clusterNamePattern } from '../../shared/api/names.ts';
import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';

const dnsLabel = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
export const dnsNamePattern = new RegExp(`^(?=.{1,253}$)${dnsLabel}(\\.${dnsLabel})*$`);

export function refuse(message: string): never {
  throw new FedError('Usage', message);
}

/** Clusters and namespaces are both named with a DNS label. */
export function checkName(name: string, what: 'cluster' | 'namespace'): string {
  if (clusterNamePattern.test(name)) return name;
  refuse(
    `"${name}" is not a ${what} name; use up to 63 lower-case letters, digits and inner dashes, like eu-1`,
  );
}

export function sortedSet(items: string[]): string[] {
  return [...new Set(items)].sort();
}

export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${escapeText(question)} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return !answer.done && /^y(es)?$/i.test(answer.value.trim());
}
