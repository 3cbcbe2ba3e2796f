import { StringDecoder } from 'node:string_decoder';
import { FedError } from '../base/errors.ts';
import { parseJson } from '../base/json.ts';
import { statusError } from './errors.ts';
import type { Status } from './objects.ts';

/** This is many times the largest object that etcd stores. */
export const maxLineLength = 32 << 20;

export interface ApiEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

/** An event of type `ERROR` is thrown. */
export async function* watchEvents<T>(body: AsyncIterable<Buffer>): AsyncGenerator<ApiEvent<T>> {
  for await (const lines of watchLines(body)) {
    for (const line of lines) {
      const event = parseJson(line) as ApiEvent<T> | { type: 'ERROR'; object: Status };
      if (event.type === 'ERROR') throw statusError(event.object.code ?? 500, JSON.stringify(event.object));
      yield event;
    }
  }
}

/** Splits a watch's body into lines, one for each event, in the batches in which they arrived. */
export async function* watchLines(body: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const decoder = new StringDecoder();
  let rest = '';
  for await (const chunk of body) {
    const lines = decoder.write(chunk).split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    if (rest.length > maxLineLength) {
      throw new FedError('TooLarge', `one event is over the limit of ${maxLineLength >> 20} MiB`);
    }
    yield lines;
  }
  if (rest !== '') throw new FedError('ConnectionLost', 'the watch was cut in the middle of an event');
}
