import { createHash } from 'node:crypto';
import { stringifyJson } from '../../../shared/base/json.ts';
import type { FeedEvent } from '../../../shared/fleet/watch-events.ts';
import { type Change, checkPage, type Page, type Row, unpackPage } from '../../../shared/member/page.ts';

/** Such as `5m3s`, which changes in a cell while the object does not. */
const printedAge = /\b(?:\d+[smhdy]){1,2}\b/g;

/** An object's last row stays in the packed page that it came in, for the day that its delete is inferred. */
interface Held {
  version: string | undefined;
  page: Uint8Array;
}

/** What the user has been shown of one feed. It turns a new list into the changes that lead there. */
export class FeedStore {
  /** Where the feed resumes. Unset while it needs a list. */
  resourceVersion: string | undefined;
  #held = new Map<string, Held>();
  #arriving = emptyList();

  /** Throws `ProtocolError` for a page that cannot be read, before any of its changes. */
  *take(event: FeedEvent): Generator<Page<Change>> {
    switch (event.type) {
      case 'listing':
      case 'restart':
        this.resourceVersion = undefined;
        this.#arriving = emptyList();
        return;
      case 'lost':
        if (!event.canResume) this.resourceVersion = undefined;
        this.#arriving = emptyList();
        return;
      case 'chunk':
        this.#arriving.chunks.push(event.bytes);
        return;
      case 'page': {
        const page = new Uint8Array(Buffer.concat(this.#arriving.chunks.splice(0)));
        for (const row of open(page).rows) this.#arriving.held.set(identityOf(row), hold(row, page));
        this.#arriving.pages.push(page);
        return;
      }
      case 'listed':
        yield* this.#replace();
        break;
      case 'changes': {
        // Copied, since it is a slice of all that arrived with it.
        const page = new Uint8Array(event.bytes);
        const changes = open<Change>(page);
        for (const row of changes.rows) {
          if (row.change === 'DELETED') this.#held.delete(identityOf(row));
          else this.#held.set(identityOf(row), hold(row, page));
        }
        yield changes;
        break;
      }
      case 'synced':
    }
    this.resourceVersion = event.resourceVersion;
  }

  /** For a resource that is no longer served. */
  *deleteAll(): Generator<Page<Change>> {
    this.#arriving = emptyList();
    yield* this.#replace();
  }

  /** Deletes come first, so that an object that was made again under its name ends up present. */
  *#replace(): Generator<Page<Change>> {
    const before = this.#held;
    const { held, pages } = this.#arriving;
    this.#held = held;
    this.#arriving = emptyList();
    const shown = new Map<string, string>();
    for (const page of new Set([...before.values()].map((last) => last.page))) {
      yield* changesIn(page, (identity, row) => {
        const last = before.get(identity);
        if (last?.page !== page || last.version !== row.object.metadata.resourceVersion) return undefined;
        before.delete(identity);
        if (!held.has(identity)) return 'DELETED';
        shown.set(identity, digestOf(row));
        return undefined;
      });
    }
    for (const page of pages) {
      yield* changesIn(page, (identity, row) => {
        if (!shown.has(identity)) return 'ADDED';
        return shown.get(identity) === digestOf(row) ? undefined : 'MODIFIED';
      });
    }
  }
}

function emptyList(): { chunks: Uint8Array[]; pages: Uint8Array[]; held: Map<string, Held> } {
  return { chunks: [], pages: [], held: new Map() };
}

function open<R extends Row = Row>(page: Uint8Array): Page<R> {
  return checkPage(unpackPage<R>(page));
}

function hold({ object }: Row, page: Uint8Array): Held {
  return { version: object.metadata.resourceVersion, page };
}

/** A restored cluster uses versions again, so one UID and version can stand for different contents. */
function digestOf({ cells = [], object }: Row): string {
  const steady = cells.map((cell) => (typeof cell === 'string' ? cell.replaceAll(printedAge, '') : cell));
  return createHash('sha256')
    .update(stringifyJson([steady, object]))
    .digest('base64');
}

/** Some aggregated APIs give their objects no UID. */
function identityOf({ object: { metadata } }: Row): string {
  return metadata.uid ?? `${metadata.namespace}/${metadata.name}`;
}

function* changesIn(
  page: Uint8Array,
  judge: (identity: string, row: Row) => Change['change'] | undefined,
): Generator<Page<Change>> {
  const { columns, rows: all } = open(page);
  const rows = all.flatMap((row) => {
    const change = judge(identityOf(row), row);
    return change ? [{ ...row, change }] : [];
  });
  if (rows.length > 0) yield { columns, rows };
}
