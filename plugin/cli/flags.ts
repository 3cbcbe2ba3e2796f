import { parseDuration } from '../../shared/base/duration.ts';
import { FedError } from '../../shared/base/errors.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import { parseLabelSelector } from '../../shared/kube/selectors.ts';
import { flagName, type Flags, type Values } from './command.ts';
import type { selectionOptions } from './options.ts';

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
