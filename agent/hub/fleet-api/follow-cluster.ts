import { FedError, hasCode } from '../../../shared/fed-error.ts';
import { type Following, followList } from '../../../shared/member/follow-list.ts';
import type { Change, Column } from '../../../shared/member/page.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { type Position, unsure } from './holdings.ts';
import { limitList } from '../limit-list.ts';
import { openPage } from './open-page.ts';

/** Before asking again a cluster that refuses the watch or lacks the resource, which seldom changes. */
const refusedPauseMs = 15_000;

export type Update =
  /** Each row's `at` is the position after it, and the update's own the one after them all. */
  | { type: 'moved'; columns: Column[]; rows: (Change & Pick<Position, 'at'>)[]; at: Position['at'] }
  | { type: 'refused'; error: FedError };

/**
 * What a client at `start` lacks of one cluster, through any outage. If it holds objects that no version
 * continues, this fails with `Expired`, but only once the cluster answers: a new list would not help before.
 */
export async function* followCluster(
  following: Following,
  start: Position['at'] | undefined,
): AsyncGenerator<Update> {
  const { request, clock, signal } = following;
  let at = start;
  for (;;) {
    const resourceVersion = at === unsure ? undefined : at;
    try {
      const resumed = { ...following, request: { ...request, resourceVersion } };
      for await (const update of updatesOf(resumed, at !== undefined)) {
        if (update.type === 'moved') at = update.at;
        yield update;
      }
    } catch (error) {
      // One agent's unreadable page must not end the watch of the others.
      if (!hasCode(error, 'ProtocolError', 'TooLarge')) throw error;
      if (at !== undefined) yield moved((at = unsure));
      await sleep(clock, refusedPauseMs, signal);
    }
  }
}

function moved(at: Position['at']): Update {
  return { type: 'moved', columns: [], rows: [], at };
}

async function* updatesOf(following: Following, startsHeld: boolean): AsyncGenerator<Update> {
  const { member, clock, signal } = following;
  let isHeld = startsHeld;
  let pages: Buffer[] = [];
  let chunks: Uint8Array[] = [];
  for await (const event of followList({ ...following, member: limitList(member) })) {
    switch (event.type) {
      case 'listing':
      case 'restart':
        [pages, chunks] = [[], []];
        if (isHeld) yield moved(unsure);
        break;
      case 'chunk':
        if (!isHeld) chunks.push(event.bytes);
        break;
      case 'page':
        pages.push(Buffer.concat(chunks.splice(0)));
        break;
      case 'listed':
        if (isHeld) throw new FedError('Expired', `cluster ${member.name} cannot resume; list again`);
        yield* added(pages.splice(0), event.resourceVersion);
        isHeld = true;
        break;
      case 'changes': {
        const { columns = [], rows } = await openPage<Change>(event.bytes);
        const versions = rows.map(({ object }) => object.metadata.resourceVersion);
        // Changes of one etcd transaction share a version, which then resumes only after the last of them.
        const positioned = rows.map((row, index) => {
          const version = versions[index];
          return { ...row, at: version && version !== versions[index + 1] ? version : unsure } as const;
        });
        yield { type: 'moved', columns, rows: positioned, at: event.resourceVersion };
        break;
      }
      case 'synced':
        yield moved(event.resourceVersion);
        break;
      case 'lost':
        // Its objects went with their CRD, perhaps unseen, and no event will ever say so.
        if (isHeld && event.error.code === 'NotFound')
          throw new FedError('Expired', `cluster ${member.name} no longer serves this resource; list again`);
        if (!hasCode(event.error, 'Forbidden', 'BadRequest', 'NotFound', 'TooLarge')) break;
        yield { type: 'refused', error: event.error };
        await sleep(clock, refusedPauseMs, signal);
    }
  }
}

async function* added(pages: Buffer[], resourceVersion: string): AsyncGenerator<Update> {
  let left = 0;
  // Half a list never counts, so every page is opened once before the first event.
  for (const bytes of pages) left += (await openPage(bytes)).rows.length;
  for (const bytes of pages) {
    const { columns = [], rows } = await openPage(bytes);
    const changes = rows.map(
      (row) => ({ ...row, change: 'ADDED', at: --left > 0 ? unsure : resourceVersion }) as const,
    );
    yield { type: 'moved', columns, rows: changes, at: left > 0 ? unsure : resourceVersion };
  }
  yield moved(resourceVersion);
}
