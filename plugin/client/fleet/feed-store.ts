import { hash } from 'node:crypto';
import { stringifyJson } from '../../../shared/base/json.ts';
import type { FeedEvent, FeedLoss } from '../../../shared/fleet/watch-events.ts';
import { type Change, checkPage, type Page, type Row, unpackPage } from '../../../shared/member/page.ts';
import { type PendingList, type Store, StoreWriter } from '../../../shared/member/store.ts';

/** An age such as `5m3s` changes in a cell while the object does not. */
const printedAge = /\b(?:\d+[smhdy]){1,2}\b/g;

/** An object's last row stays in the packed page that it came in, in case its delete has to be inferred. */
interface Held {
  version: string | undefined;
  page: Uint8Array;
}

type Changes = Iterable<Page<Change>>;

/** What the user has been shown of one feed. It turns a new list into the changes that lead there. */
export class FeedStore implements Store<Changes, FeedLoss> {
  /** Where the feed resumes. It is unset while the feed needs a list. */
  resourceVersion: string | undefined;
  readonly #writer = new StoreWriter(this);
  #held = new Map<string, Held>();

  /** Throws `ProtocolError` for a page that cannot be read, before any of its changes. */
  take(event: FeedEvent): Changes {
    return this.#writer.write(event) ?? [];
  }

  replace(): PendingList<Changes> {
    this.resourceVersion = undefined;
    const held = new Map<string, Held>();
    const pages: Uint8Array[] = [];
    return {
      add(packed) {
        const page = own(packed);
        for (const row of open(page).rows) held.set(identityOf(row), hold(row, page));
        pages.push(page);
      },
      commit: (resourceVersion) => this.#commit(held, pages, resourceVersion),
    };
  }

  apply(packed: Uint8Array, resourceVersion: string): Changes {
    const page = own(packed);
    const changes = open<Change>(page);
    for (const row of changes.rows) {
      if (row.change === 'DELETED') this.#held.delete(identityOf(row));
      else this.#held.set(identityOf(row), hold(row, page));
    }
    this.resourceVersion = resourceVersion;
    return [changes];
  }

  synced(resourceVersion: string): Changes {
    this.resourceVersion = resourceVersion;
    return [];
  }

  lost({ canResume }: FeedLoss): Changes {
    if (!canResume) this.resourceVersion = undefined;
    return [];
  }

  /** Deletes the objects of a resource that is no longer served. */
  deleteAll(): Changes {
    return this.#commit(new Map(), []);
  }

  /** Deletes come first, so that an object that was made again under its name ends up present. */
  *#commit(held: Map<string, Held>, pages: Uint8Array[], resourceVersion?: string): Changes {
    const before = this.#held;
    this.#held = held;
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
    this.resourceVersion = resourceVersion;
  }
}

/** Copies a page that is to be kept, since it may be a slice of a much larger buffer. */
function own(page: Uint8Array): Uint8Array {
  return new Uint8Array(page);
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
  return hash('sha256', stringifyJson([steady, object]), 'base64');
}

/** Some aggregated APIs give their objects no UID. */
function identityOf({ object: { metadata } }: Row): string {
  return metadata.uid ?? `${metadata.namespace}/${metadata.name}`;
}

function* changesIn(
  page: Uint8Array,
  changeOf: (identity: string, row: Row) => Change['change'] | undefined,
): Changes {
  const { columns, rows: all } = open(page);
  const rows = all.flatMap((row) => {
    const change = changeOf(identityOf(row), row);
    return change ? [{ ...row, change }] : [];
  });
  if (rows.length > 0) yield { columns, rows };
}
