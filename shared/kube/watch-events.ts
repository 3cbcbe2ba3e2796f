import { parseJson } from '../base/json.ts';
import type { Status } from './objects.ts';
import { statusError } from './status-error.ts';
import { watchLines } from './watch-lines.ts';

/** The events in a watch's body. One of type `ERROR` is thrown. */
export async function* watchEvents<T>(
  body: AsyncIterable<Buffer>,
): AsyncGenerator<{ type: string; object: T }> {
  for await (const lines of watchLines(body)) {
    for (const line of lines) {
      const event = parseJson(line) as { type: string; object: T & Status };
      if (event.type === 'ERROR') throw statusError(event.object.code ?? 500, JSON.stringify(event.object));
      yield event;
    }
  }
}
