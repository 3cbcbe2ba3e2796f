/**
 * Tells whether two agents read one etcd or two, from consistent reads that alternate between them.
 *
 * If one agent finds the same value twice, and that value cannot recur, then a single etcd held it all the time in
 * between. The other agent's read in between must therefore find it too, and a different answer proves a second etcd.
 * A write that races with the reads changes the first agent's answer, so it proves nothing; nor does a failed read.
 * Nothing is written for this: an active agent has already put its random ID into a Lease, and renews that.
 */

import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { decodeRecords, readJsonBody } from '../../../shared/base/byte-streams.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Scope, sleep } from '../../../shared/base/runtime.ts';
import { builtIn, resourcePath } from '../../../shared/kube/objects.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import {
  answerHeadSchema,
  type LeaseMarks,
  leasesAnswerSchema,
  parseMessage,
  type StreamRequest,
} from '../../../shared/tunnel/messages.ts';
import { type AgentView, chunksOf, type LinkHost, type LinkTable } from '../links/index.ts';

/** The reads of a proof are this far apart, which also forgives an API server whose storage lags a little. */
export const readGapMs = 1500;
/** This many reads are enough for one of the proofs to fall between two renewals of a Lease. */
export const maxSpacedReads = 5;

interface StoreReader {
  /** Returns no marks if the agent has no Leases, may not list them, or is too old to be asked. */
  leaseMarks(): Promise<LeaseMarks>;
  revision(): Promise<string>;
}

/** `alike` is weaker than `same`: the revisions of two etcds may be close by chance. */
export type Agreement = 'same' | 'alike' | 'different' | 'unknown';

interface Method<Value> {
  read(reader: StoreReader): Promise<Value>;
  /** `before` and `after` are one agent's answers, and `between` is the other's. */
  compare(before: Value, between: Value, after: Value): Agreement;
}

const byLeases: Method<LeaseMarks> = {
  async read(reader) {
    const marks = await reader.leaseMarks();
    if (isEmpty(marks)) throw new Error('its Leases are gone');
    return marks;
  },
  compare(before, between, after) {
    if (isDeepStrictEqual(between, before) || isDeepStrictEqual(between, after)) return 'same';
    const isMissed = Object.entries(before).some(
      ([key, mark]) => after[key] === mark && between[key] !== mark,
    );
    return isMissed ? 'different' : 'unknown';
  },
};

/** Agents without Leases use this. A revision never goes back, so the other agent's lies between the two. */
const byRevision: Method<string> = {
  read: (reader) => reader.revision(),
  compare(before, between, after) {
    // The cluster was restored in place meanwhile.
    if (isOlder(after, before)) return 'unknown';
    return isOlder(between, before) || isOlder(after, between) ? 'different' : 'alike';
  },
};

/** Give the slower reader first, so that the other's read follows its answer closely. Never rejects. */
export async function compareStores(
  readers: [StoreReader, StoreReader],
  clock: Clock,
  signal: AbortSignal,
): Promise<Agreement> {
  const [first, second] = readers;
  try {
    const marks = [await first.leaseMarks(), await second.leaseMarks()] as const;
    if (!marks.some(isEmpty)) return isDeepStrictEqual(...marks) ? 'same' : await alternate(byLeases, marks);
    return await alternate(byRevision, [await first.revision(), await second.revision()]);
  } catch {
    return 'unknown';
  }

  async function alternate<Value>(method: Method<Value>, start: readonly [Value, Value]): Promise<Agreement> {
    let [before, between] = start;
    for (let gaps = 0; gaps <= maxSpacedReads; gaps++) {
      // The third read comes at once, since that settles nearly every race.
      if (gaps > 0) await sleep(clock, readGapMs, signal);
      signal.throwIfAborted();
      const after = await method.read(gaps % 2 === 0 ? first : second);
      const comparison = method.compare(before, between, after);
      const isSpaced = gaps >= 2;
      if (comparison === 'different' ? isSpaced : comparison !== 'unknown') return comparison;
      [before, between] = [between, after];
    }
    return 'unknown';
  }
}

function isEmpty(marks: LeaseMarks): boolean {
  return Object.keys(marks).length === 0;
}

/** This asks for an empty list, which every agent may read and which costs one key's lookup. */
const revisionRequest: StreamRequest = {
  type: 'request',
  hasBody: false,
  head: {
    method: 'GET',
    path: `${resourcePath(builtIn.namespaces)}?fieldSelector=metadata.name%3Dkubectl-fed-no-such-name`,
    headers: { accept: 'application/json' },
  },
};
const listSchema = z.object({ metadata: z.object({ resourceVersion: z.string().regex(/^\d{1,20}$/) }) });

/** The ways to a cluster's agents. */
export interface AgentAccess {
  links: LinkTable;
  host: LinkHost;
}

/** Reads through one agent, whatever its cluster's state: by its tunnel, or else in the reply to its heartbeat. */
export function storeReaderOf(
  agent: AgentView,
  { links, host }: AgentAccess,
  signal: AbortSignal,
): StoreReader {
  const { claims, timers } = agent;
  const { clock } = host;
  const late = (): string => 'its agent did not answer';

  async function ask<T>(request: StreamRequest, read: (records: AsyncGenerator) => Promise<T>): Promise<T> {
    const [route] = agent.routes;
    if (!route) throw new FedError('TunnelDown', 'no tunnel is open');
    using scope = new Scope(signal).setDeadline(clock, timers.probeTimeoutMs, late);
    return await read(decodeRecords(host.open(links, route, request, scope.signal)));
  }

  return {
    async leaseMarks() {
      if (!claims.readsLeases) return {};
      if (agent.hasWorkingTunnel) {
        const answer = await ask({ type: 'leases' }, (records) => records.next());
        return parseMessage(leasesAnswerSchema, answer.value).marks;
      }
      using scope = new Scope(signal).setDeadline(clock, timers.detectionMs, late);
      const { marks } = await host.heartbeatRequests.ask(claims, 'readLeases', scope.signal);
      if (!marks) throw new FedError('APIError', 'its agent could not list its Leases');
      return marks;
    },

    revision: () =>
      ask(revisionRequest, async (records) => {
        const head = parseMessage(answerHeadSchema, (await records.next()).value);
        if (head.status !== 200) throw new FedError('APIError', `a list got HTTP ${head.status}`);
        return parseMessage(listSchema, await readJsonBody(chunksOf(records))).metadata.resourceVersion;
      }),
  };
}
