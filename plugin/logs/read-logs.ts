import pLimit from 'p-limit';
import { FedError } from '../../shared/fed-error.ts';
import type { LogSource } from './find-logs.ts';
import { type LogContext, LogReader, type Outcome } from './log-reader.ts';

/** Prints one log after another, while the next few are already asked for. */
export function readLogs(context: LogContext, sources: LogSource[], maxOpen: number): Promise<Outcome[]> {
  const limit = pLimit(maxOpen);
  let last: Promise<unknown> = Promise.resolve();
  const outcomes = sources.map((source) => {
    const turn = last;
    const outcome = limit(() => readInTurn(context, source, turn));
    last = outcome;
    return outcome;
  });
  return Promise.all(outcomes);
}

async function readInTurn(context: LogContext, source: LogSource, turn: Promise<unknown>): Promise<Outcome> {
  const write: LogContext['write'] = (...batch) => turn.then(() => context.write(...batch));
  const reader = new LogReader({ ...context, write }, source);
  let { problem } = source;
  try {
    if (problem === undefined) await reader.readToEnd();
  } catch (error) {
    if (!context.signal.aborted) problem = FedError.from(error).message;
  }
  await turn;
  if (problem === undefined) return reader.gaps > 0 ? 'part' : 'whole';
  context.report(
    `warning: ${source.label} ${reader.printed > 0 ? 'was cut' : 'could not be read'}: ${problem}`,
  );
  return reader.printed > 0 ? 'part' : 'none';
}
