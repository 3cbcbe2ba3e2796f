import type { Hold } from '../../../shared/base/budget.ts';
import { type Answer, collectAnswer, type FleetEvent } from '../../../shared/fleet/answer.ts';
import { unpackedBytes } from '../../../shared/member/page.ts';
import { listTooLarge } from '../limit-list.ts';
import { costOfOpening } from './open-page.ts';
import { missingCluster } from './warnings.ts';

/** Long enough for the answers that are ahead in the queue to be put together and sent. */
export const queuePatienceMs = 20_000;

/** The read has stopped, because its hold could not grow to this size. */
class Outgrown extends Error {
  readonly bytes: number;

  constructor(bytes: number) {
    super();
    this.bytes = bytes;
  }
}

/**
 * `collectAnswer`, with the packed pages and one open page charged to `hold`. A read that outgrows the free room
 * gives everything up, queues, and starts again. If its turn does not come, the whole request fails with
 * `Throttled`, so a busy hub never leaves a cluster out.
 */
export async function collectWithin(hold: Hold, read: () => AsyncIterable<FleetEvent>): Promise<Answer> {
  for (;;) {
    try {
      return await collectAnswer(charging(read(), hold));
    } catch (error) {
      if (!(error instanceof Outgrown)) throw error;
      await hold.queue(error.bytes, queuePatienceMs);
    }
  }
}

async function* charging(events: AsyncIterable<FleetEvent>, hold: Hold): AsyncGenerator<FleetEvent> {
  const sizes = new AnswerSize();
  const oversized = new Set<string>();
  for await (const event of events) {
    if (event.type === 'done' && oversized.has(event.coverage.name)) {
      yield { ...event, coverage: missingCluster(event.coverage.name, listTooLarge(hold.maxBytes)) };
      continue;
    }
    if ('cluster' in event && oversized.has(event.cluster)) continue;
    sizes.count(event);
    if ('cluster' in event && sizes.total > hold.maxBytes) {
      // One cluster's endless list must not fail the answer about the others.
      if (sizes.of(event.cluster) < hold.maxBytes / 2) throw listTooLarge(hold.maxBytes);
      oversized.add(event.cluster);
      sizes.drop(event.cluster);
      yield { type: 'void', cluster: event.cluster };
      continue;
    }
    if (!hold.tryGrow(sizes.total)) throw new Outgrown(sizes.total);
    if (event.type === 'end') hold.shrink(sizes.total);
    yield event;
  }
}

/** The memory that the events so far take, and will take once their pages are opened one at a time. */
class AnswerSize {
  /** `tail` is the last four bytes that have arrived, where a packed page has its size. */
  readonly #clusters = new Map<string, { packed: number; tail: Buffer }>();
  #packed = 0;
  #opened = 0;

  get total(): number {
    return this.#packed + this.#opened;
  }

  of(cluster: string): number {
    return (this.#clusters.get(cluster)?.packed ?? 0) + this.#opened;
  }

  count(event: FleetEvent): void {
    if (event.type === 'void' || event.type === 'restart') this.drop(event.cluster);
    if (event.type === 'done' && event.coverage.state === 'missing') this.drop(event.coverage.name);
    if (event.type !== 'chunk' && event.type !== 'page') return;
    const { packed = 0, tail = Buffer.alloc(0) } = this.#clusters.get(event.cluster) ?? {};
    if (event.type === 'page') {
      this.#opened = Math.max(this.#opened, costOfOpening(unpackedBytes(tail)));
      return;
    }
    const { bytes } = event;
    this.#packed += bytes.length;
    this.#clusters.set(event.cluster, {
      packed: packed + bytes.length,
      tail: Buffer.concat([tail, bytes.subarray(-4)]).subarray(-4),
    });
  }

  drop(cluster: string): void {
    this.#packed -= this.#clusters.get(cluster)?.packed ?? 0;
    this.#clusters.delete(cluster);
  }
}
