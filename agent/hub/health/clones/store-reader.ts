import * as z from 'zod';
import { readJsonBody } from '../../../../shared/base/bounded.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { decodeRecords } from '../../../../shared/base/records.ts';
import { abortable, Scope } from '../../../../shared/base/scope.ts';
import {
  answerHeadSchema,
  leasesAnswerSchema,
  parseMessage,
  type StreamRequest,
} from '../../../../shared/tunnel/messages.ts';
import { chunksOf } from '../../tunnel-member.ts';
import type { AgentLink } from '../agent-link.ts';
import type { StoreReader } from './compare-stores.ts';

/** An empty list, which every agent may read and which costs one key's lookup. */
const revisionRequest: StreamRequest = {
  type: 'request',
  hasBody: false,
  head: {
    method: 'GET',
    path: '/api/v1/namespaces?fieldSelector=metadata.name%3Dkubectl-fed-no-such-name',
    headers: { accept: 'application/json' },
  },
};
const listSchema = z.object({ metadata: z.object({ resourceVersion: z.string().regex(/^\d{1,20}$/) }) });

/** Reads through one agent, whatever its cluster's state: by its tunnel, or else in the reply to its heartbeat. */
export function storeReaderOf(link: AgentLink, clock: Clock, signal: AbortSignal): StoreReader {
  const { timers } = link;
  const late = (): string => 'its agent did not answer';

  async function ask<T>(request: StreamRequest, read: (records: AsyncGenerator) => Promise<T>): Promise<T> {
    const { tunnel } = link;
    if (!tunnel) throw new FedError('TunnelDown', 'no tunnel is open');
    using scope = new Scope(signal).setDeadline(clock, timers.probeTimeoutMs, late);
    return await read(decodeRecords(tunnel.open(request, scope.signal)));
  }

  return {
    async leaseMarks() {
      if (!link.claims.readsLeases) return {};
      if (link.hasWorkingTunnel) {
        const answer = await ask({ type: 'leases' }, (records) => records.next());
        return parseMessage(leasesAnswerSchema, answer.value).marks;
      }
      using scope = new Scope(signal).setDeadline(clock, timers.detectionMs, late);
      const answer = link.leasesMailbox.ask(() => {}, scope.signal);
      const { marks } = await abortable(answer, scope.signal);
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
