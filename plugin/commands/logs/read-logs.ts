import pLimit from 'p-limit';
import { FedError } from '../../../shared/base/errors.ts';
import type { LogSource } from './find-logs.ts';
import type { LogContext, LogResult } from './log-context.ts';
import { LogReader } from './log-reader.ts';

/** Prints one log after another, while the next few are already asked for. */
export function readLogs(context: LogContext, sources: LogSource[], maxOpen: number): Promise<LogResult[]> {
  const limit = pLimit(maxOpen);
  let last: Promise<unknown> = Promise.resolve();
  const results = sources.map((source) => {
    const turn = last;
    const result = limit(() => readInTurn(context, source, turn));
    last = result;
    return result;
  });
  return Promise.all(results);
}

async function readInTurn(
  context: LogContext,
  source: LogSource,
  turn: Promise<unknown>,
): Promise<LogResult> {
  const write: LogContext['write'] = (...batch) => turn.then(() => context.write(...batch));
  const reader = new LogReader({ ...context, write }, source);
  let { problem } = source;
  try {
    if (problem === undefined) await reader.readToEnd();
  } catch (error) {
    if (!context.signal.aborted) problem = FedError.from(error).message;
  }
  await turn;
  const result = await reader.close(problem === undefined);
  if (problem !== undefined)
    context.report(
      `warning: ${source.label} ${result === 'part' ? 'was cut' : 'could not be read'}: ${problem}`,
    );
  return result;
}
