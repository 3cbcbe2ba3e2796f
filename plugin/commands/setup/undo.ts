/** Changes that must not be left halfway, by a failure or by Ctrl-C. */
import { setMaxListeners } from 'node:events';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { report } from '../../cli/results.ts';

const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * While `work` runs, an interrupt aborts its signal in place of ending the process. The signal is for waits only, since
 * a write that was cancelled could still land after it has been undone.
 */
export async function catchInterrupts<T>(work: (interrupted: AbortSignal) => Promise<T>): Promise<T> {
  const interrupted = new AbortController();
  setMaxListeners(0, interrupted.signal);
  const interrupt = (): void => interrupted.abort(new FedError('Cancelled', 'Interrupted'));
  for (const name of interrupts) process.on(name, interrupt);
  try {
    const result = await work(interrupted.signal);
    interrupted.signal.throwIfAborted();
    return result;
  } catch (error) {
    if (hasCode(error, 'Cancelled')) report(`${error.message}.`);
    throw error;
  } finally {
    for (const name of interrupts) process.off(name, interrupt);
  }
}

/** Runs a change, and calls `undo` if it fails. `undo` returns what it did, for the message. */
export async function undoOnFailure(
  change: () => Promise<void>,
  undo: () => Promise<string>,
  advice: string,
): Promise<void> {
  try {
    await change();
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const next = code === 'Cancelled' ? '' : `; ${advice}`;
    throw new FedError(code, `${message}; ${await undo()}${next}`, { cause });
  }
}
