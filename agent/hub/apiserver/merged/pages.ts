import { setImmediate } from 'node:timers/promises';
import type { Hold } from '../../../../shared/base/budget.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import { type Answer, collectAnswer, type FleetEvent } from '../../../../shared/fleet/answer.ts';
import { allowAll } from '../../../../shared/fleet/authorizer.ts';
import { missingCluster } from '../../../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../../../shared/fleet/query.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import type { ListRequest, Member } from '../../../../shared/member/member.ts';
import { checkPage, type Page, type Row, unpackedBytes, unpackPage } from '../../../../shared/member/page.ts';
import { listTooLarge } from '../../../../shared/member/wrappers.ts';
import { maxStaleMs, queueTimeoutMs, timeoutMs } from './request.ts';

/** This is well above the page that an agent aims to stay under. Parsing more would hold up heartbeats. */
export const maxOpenedBytes = 32 << 20;

/** An open page is in memory as objects, as the text that is made of them, and as the bytes of that text. */
const copiesOfPage = 4;

/** The memory that a page of this unpacked size takes while it is sent. One over the limit is never opened. */
export function costOfOpening(unpackedBytes: number): number {
  return unpackedBytes > maxOpenedBytes ? 0 : copiesOfPage * unpackedBytes;
}

/** Lets the hub's other work run first, so that a long list never stalls it for more than one page. */
export async function openPage<R extends Row = Row>(bytes: Uint8Array): Promise<Page<R>> {
  await setImmediate();
  return checkPage(unpackPage<R>(bytes, maxOpenedBytes));
}

/** Stops a read whose hold cannot grow. */
const outgrown = new Error('the answer has outgrown its hold');

/**
 * Collects an answer, and charges its packed pages and one open page to `hold`. A read that outgrows the free room
 * gives everything up, queues, and starts again. If its turn does not come, the whole request fails with
 * `Throttled`, so a busy hub never leaves a cluster out.
 */
export async function collectWithin(hold: Hold, read: () => AsyncIterable<FleetEvent>): Promise<Answer> {
  for (;;) {
    const sizes = new AnswerSize();
    try {
      return await collectAnswer(charging(read(), sizes, hold));
    } catch (error) {
      if (error !== outgrown) throw error;
      await hold.queue(sizes.total, queueTimeoutMs);
    }
  }
}

async function* charging(
  events: AsyncIterable<FleetEvent>,
  sizes: AnswerSize,
  hold: Hold,
): AsyncGenerator<FleetEvent> {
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
    if (!hold.tryGrow(sizes.total)) throw outgrown;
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

export function queryOf(request: Omit<ListRequest, 'timeoutMs'>): FleetQuery {
  const { resource, name, namespace, labelSelector, fieldSelector, table, detail } = request;
  const { plural, version, group } = resource;
  const target = { resource: `${plural}.${version}.${group}`, names: name === undefined ? [] : [name] };
  return { targets: [target], namespace, labelSelector, fieldSelector, table, detail, timeoutMs };
}

/** Reads the rows that a list would get for a cluster that is down, if any. The caller has checked the rights. */
export async function readLastKnown(
  member: Member,
  request: Omit<ListRequest, 'timeoutMs'>,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
  hold: Hold,
): Promise<{ pages: Buffer[]; asOf: string } | undefined> {
  const query = { ...queryOf(request), maxStaleMs, cached: true };
  const options = { members: [{ member, exact: true }], query, authorizer: allowAll, clock, signal };
  const [answer] = (await collectWithin(hold, () => readFleet(options))).clusters;
  if (answer?.coverage.state !== 'stale' || !answer.coverage.asOf) return undefined;
  return { pages: answer.parts.flatMap((part) => part.pages), asOf: answer.coverage.asOf };
}
