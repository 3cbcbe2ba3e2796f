/** Checks of what the user types: flags, names and limits on the command line, and answers to questions. */
import { clusterNamePattern } from '../../shared/api/names.ts';
import { parseDuration } from '../../shared/base/duration.ts';
import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import { parseLabelSelector } from '../../shared/kube/selectors.ts';
import { flagName, type Flags, type selectionOptions, type Values } from './command.ts';

/** The longest delay that a timer takes. */
const maxTimeoutMs = 2 ** 31 - 1;

/** Checks the flags that mean the same with and without a hub. `timeoutMs` is how long a server may stay silent. */
export function readConnectionFlags(flags: Flags): { timeoutMs: number } {
  // An unset variable in a script must not quietly mean some other namespace.
  if (flags.namespace === '') {
    refuse('--namespace is empty; give a namespace, or leave the flag out');
  }
  const askedMs = parseDuration(flags.requestTimeout ?? '15s', '--request-timeout');
  return { timeoutMs: Math.min(askedMs || maxTimeoutMs, maxTimeoutMs) };
}

export function readSelection(flags: Values<typeof selectionOptions>): Selection {
  const { clusters, contexts, excludeClusters } = flags;
  const clusterSelector = flags.clusterSelector?.trim();
  refuseEmpty({ clusters, contexts, excludeClusters, clusterSelector });
  parseLabelSelector(clusterSelector ?? '');
  return { include: contexts ?? clusters, exclude: excludeClusters, selector: clusterSelector };
}

/** An unset variable in a script must not quietly widen a query, so a flag that narrows one may not be empty. */
export function refuseEmpty(flags: Record<string, string | string[] | undefined>): void {
  for (const [key, value] of Object.entries(flags)) {
    if (value?.length === 0) refuse(`--${flagName(key)} is empty; give it a value, or leave the flag out`);
  }
}

/** Reads cluster names from operands such as `a,b c`. An empty name is refused, or it would select the whole fleet. */
export function splitNames(operands: string[]): string[] {
  const names = operands.flatMap((operand) => operand.split(',')).map((name) => name.trim());
  if (names.includes('')) refuse("a cluster's name is empty; give one, or none for the whole fleet");
  return names;
}

export function refuse(message: string): never {
  throw new FedError('Usage', message);
}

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

export function readMinClusters(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  refuse(`--min-clusters: "${text}" is not a count; give a whole number, 1 or more`);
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
  const lines = process.getBuiltinModule('node:readline').createInterface({ input: process.stdin });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (answer.done || !/^y(es)?$/i.test(answer.value.trim()))
    throw new FedError('Conflict', `${otherwise}, as the answer was not yes`);
}
