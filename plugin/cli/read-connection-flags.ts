import { FedError } from '../../shared/fed-error.ts';
import { parseDuration } from '../../shared/time/duration.ts';
import type { Flags } from './command.ts';

/** The longest delay that a timer takes. */
const maxTimeoutMs = 2 ** 31 - 1;

/** Checks the flags that mean the same with and without a hub. `timeoutMs` is how long a server may stay silent. */
export function readConnectionFlags(flags: Flags): { timeoutMs: number } {
  // An unset variable in a script must not quietly mean some other namespace.
  if (flags.namespace === '') {
    throw new FedError('Usage', '--namespace is empty; give a namespace, or leave the flag out');
  }
  const askedMs = parseDuration(flags.requestTimeout ?? '15s', '--request-timeout');
  return { timeoutMs: Math.min(askedMs || maxTimeoutMs, maxTimeoutMs) };
}
