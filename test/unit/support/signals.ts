import { setImmediate } from 'node:timers/promises';
import { ClusterHealth } from '../../../agent/hub/health/cluster-health.ts';
import { LinkTable } from '../../../agent/hub/links/link-table.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';

/** The health of a cluster on a replica that can reach all its peers. */
export function createHealth(object: object, clock: Clock): ClusterHealth {
  return new ClusterHealth(object, new LinkTable(clock), () => undefined, {
    clock,
    signal: new Scope().signal,
  });
}

const fault = { code: 'Timeout', message: 'late' } as const;
const probeAnswers = {
  ok: async () => ({ readMs: 0 }),
  unanswered: () => Promise.reject(new FedError(fault.code, fault.message)),
  apiServerDown: async () => ({ readMs: 0, fault }),
};

/** An agent sends a heartbeat and opens a tunnel, whose probes end as given. Then it is silent until the next call. */
export async function giveSignals(
  cluster: ClusterHealth,
  now: number,
  { probe = 'ok', heartbeat = true } = {},
) {
  const link = cluster.links.of({ agent: 'run', intervalMs: 2500 });
  if (heartbeat) link.heartbeat({});
  // A new tunnel is probed at once, and it takes two failures to change a state.
  for (let left = probe === 'ok' ? 1 : 2; left > 0; left--) {
    const answers = [probeAnswers[probe]];
    const { signal } = new Scope();
    const tunnel = { receivedAt: now, closed: signal, draining: signal, close() {}, retire() {} };
    link.attach({ ...tunnel, probe: () => answers.pop()?.() ?? new Promise(() => {}) });
    await setImmediate();
  }
}
