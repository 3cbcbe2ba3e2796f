import { FedError } from '../base/errors.ts';
import { statusError } from '../kube/errors.ts';
import type { Status } from '../kube/objects.ts';
import { watchLines } from '../kube/watch.ts';
import type { ListRequest } from './member.ts';
import { type Change, changeTypes, type Column, type Page } from './page.ts';
import { type Body, parseBody, toPage } from './to-page.ts';

export interface Batch {
  /** Without rows if the batch was only bookmarks. */
  page: Page<Change>;
  resourceVersion: string;
}

/** A watch's body as pages. What arrived together stays together, so batching adds no delay. */
export async function* readChanges(body: AsyncIterable<Buffer>, request: ListRequest): AsyncGenerator<Batch> {
  // Only the first event of a watch has them.
  let columns: Column[] | undefined;
  for await (const lines of watchLines(body)) {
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
}
