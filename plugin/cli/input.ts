import { createInterface } from 'node:readline';
import { clusterNamePattern } from '../../shared/api/names.ts';
import { parseDuration } from '../../shared/base/duration.ts';
import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';
import { refuse } from './flags.ts';

const dnsLabel = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
export const dnsNamePattern = new RegExp(`^(?=.{1,253}$)${dnsLabel}(\\.${dnsLabel})*$`);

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

export function parseWaitLimit(timeout: string): number {
  return parseDuration(timeout, '--timeout') || Infinity;
}

/** Call this before `confirm`, so that a script is told what to pass and is not asked a question. */
export function requireTerminal(advice: string): void {
  if (!process.stdin.isTTY) refuse(`there is no terminal to ask on; ${advice}`);
}

/** Asks a question, and ends the command unless the answer is yes. `otherwise` says what a no leaves as it is. */
export async function confirm(question: string, otherwise = 'nothing is changed'): Promise<void> {
  process.stderr.write(`${escapeText(question)} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (answer.done || !/^y(es)?$/i.test(answer.value.trim()))
    throw new FedError('Conflict', `${otherwise}, as the answer was not yes`);
}
