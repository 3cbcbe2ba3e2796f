import { StringDecoder } from 'node:string_decoder';
import { FedError } from '../fed-error.ts';
import type { Status } from '../kube/objects.ts';
import { statusError } from '../kube/status-error.ts';
import type { ListRequest } from './member.ts';
import { type Change, changeTypes, type Column, type Page } from './page.ts';
import { type Body, parseBody, toPage } from './to-page.ts';

/** Many times what etcd stores in one object. */
const maxLineLength = 32 << 20;

export interface Batch {
  /** Without rows if the batch was only bookmarks. */
  page: Page<Change>;
  resourceVersion: string;
}

/** A watch's body as pages. What arrived together stays together, so batching adds no delay. */
export async function* readChanges(body: AsyncIterable<Buffer>, request: ListRequest): AsyncGenerator<Batch> {
  const decoder = new StringDecoder();
  let rest = '';
  // Only the first event of a watch has them.
  let columns: Column[] | undefined;
  for await (const chunk of body) {
    const lines = decoder.write(chunk).split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    if (rest.length > maxLineLength) {
      throw new FedError('TooLarge', `one event is over the limit of ${maxLineLength >> 20} MiB`);
    }
    const rows: Change[] = [];
    let resourceVersion: string | undefined;
    let failure: Status | undefined;
    for (const line of lines) {
      const { type, object } = parseBody(line) as { type?: string; object?: Body };
      if (type === 'ERROR') {
        failure = object as Status;
        break;
      }
      resourceVersion = object?.metadata?.resourceVersion;
      if (!object || !resourceVersion)
        throw new FedError('APIError', 'its API server sent an event without a version');
      if (object.columnDefinitions?.length) columns = object.columnDefinitions;
      const change = changeTypes.find((known) => known === type);
      if (!change) continue;
      const single = { ...request, name: object.metadata?.name };
      const page = toPage(
        { ...object, ...(object.kind === 'Table' && { columnDefinitions: columns }) },
        single,
      );
      columns = page.columns;
      for (const row of page.rows) rows.push({ ...row, change });
    }
    if (resourceVersion) yield { page: { columns, rows }, resourceVersion };
    if (failure) throw statusError(failure.code ?? 500, JSON.stringify(failure));
  }
  if (rest !== '') throw new FedError('ConnectionLost', 'the watch was cut in the middle of an event');
}
