import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { AgentStats } from '../../agent/member/connection/context.ts';
import { Identity } from '../../agent/member/connection/identity.ts';
import { MemberApi } from '../../agent/member/local/member-api.ts';
import { runAgent } from '../../agent/member/serve/active.ts';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { LoopDelay } from '../../shared/base/loop-delay.ts';
import { Scope, sleep, systemClock as clock } from '../../shared/base/runtime.ts';
import { Observer } from '../../shared/member/observer.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import { createSimulatedApi } from './simulated-api.ts';

// A process of many real agents, each with its own connections to the hub and a simulated member. See start-swarm.ts.

const { agents, pods, url, ca } = JSON.parse(readFileSync(process.argv[2]!, 'utf8'));
const simulated = createSimulatedApi(pods);
const route = { hubUrl: new URL(url), tunnelUrl: new URL(url), ca };
const log = pino({ level: 'error' });
const delay = new LoopDelay(clock, new Scope().signal);

for (const { name, key, node } of agents) {
  const runtime = { clock, log, signal: new Scope().signal };
  const api = Object.assign(new MemberApi(simulated.connection, { ...runtime, clock: delay.deadlines }), {
    reads: simulated,
    checks: simulated,
    watches: simulated,
    versionOnNewConnection: async () => 'v1.34.0-simulated',
  });
  const claims = { sub: name, clusterUID: name, node, intervalMs: defaultIntervalMs, readsLeases: true };
  const parts = {
    ...runtime,
    api,
    delay,
    own: simulated,
    observer: new Observer([{ api: simulated, path: '/leases' }], { ...runtime, pollMs: 2000 }),
    stats: new AgentStats(),
    identity: new Identity(claims, createPrivateKey(key), clock),
    timers: timersFor(defaultIntervalMs),
    route: () => route,
    rereadRoute() {},
  };
  void runAgent(parts, () => {});
  // Real clusters do not start in the same millisecond, nor share one processor.
  await sleep(clock, 40);
}
console.log('every agent has started');
