// A process of many real agents, each with its own connections to the hub and a simulated member. See start-swarm.ts.
import { createPrivateKey } from 'node:crypto';
import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import { type ClientRequest, createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { json } from 'node:stream/consumers';
import { pino } from 'pino';
import { claimedCluster } from '../../agent/hub/links/token.ts';
import { AgentStats } from '../../agent/member/connection/context.ts';
import { Identity } from '../../agent/member/connection/identity.ts';
import { Keyring } from '../../agent/member/local/keyring.ts';
import { MemberApi } from '../../agent/member/local/member-api.ts';
import { runAgent } from '../../agent/member/serve/active.ts';
import { LoopDelay } from '../../shared/base/loop-delay.ts';
import { Scope, sleep, systemClock as clock } from '../../shared/base/runtime.ts';
import { Observer } from '../../shared/member/observer.ts';
import { agentPaths } from '../../shared/tunnel/messages.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import { createSimulatedApi } from './simulated-api.ts';
import type { SwarmStats, TunnelRecord } from './start-swarm.ts';

/** Real clusters do not start in the same millisecond, nor share one processor. */
const startSpacingMs = 8;
/** A simulated member has no history to observe, and the hub sees nothing of these polls. */
const observerPollMs = 600_000;

const { agents, pods, intervalMs, ca, controlPort } = JSON.parse(readFileSync(process.argv[2]!, 'utf8'));
let endpoints: number[] = [];
const tunnels: TunnelRecord[] = [];
const loopDelay = monitorEventLoopDelay({ resolution: 20 });

/** Sends each new connection to a random endpoint, as kube-proxy does. A relay would cost as much as a hub. */
function actAsService(): void {
  const connect: (this: Socket, ...args: never[]) => Socket = Reflect.get(Socket.prototype, 'connect');
  Socket.prototype.connect = function (...args: unknown[]) {
    // `net.connect` passes its arguments on as one array.
    const [options, ...rest] = args.flat();
    const port = endpoints[Math.floor(Math.random() * endpoints.length)];
    return Reflect.apply(connect, this, [{ ...(options as object), host: '127.0.0.1', port }, ...rest]);
  };
}

/** Records tunnels from their sockets, so that the count depends on what neither agent nor hub believes. */
function recordTunnels(): void {
  subscribe('http.client.request.start', (message) => {
    const { request } = message as { request: ClientRequest };
    if (request.path !== agentPaths.tunnel) return;
    const cluster = claimedCluster(request.getHeader('authorization') as string);
    request.prependOnceListener('upgrade', (_, socket) => {
      const tunnel: TunnelRecord = { cluster, port: socket.remotePort!, openedAt: Date.now() };
      tunnels.push(tunnel);
      socket.once('close', () => (tunnel.closedAt = Date.now()));
    });
  });
}

async function startAgents(): Promise<void> {
  const simulated = createSimulatedApi(pods);
  const url = new URL(`https://localhost:${endpoints[0]}`);
  const route = { hubUrl: url, tunnelUrl: url, ca };
  const log = pino({ level: 'error' });
  const timers = timersFor(intervalMs);
  const delay = new LoopDelay(clock, new Scope().signal);
  for (const { name, key, node } of agents) {
    const runtime = { clock, log, signal: new Scope().signal };
    const api = Object.assign(new MemberApi(simulated.connection, { ...runtime, clock: delay.deadlines }), {
      reads: simulated,
      checks: simulated,
      watches: simulated,
      versionOnNewConnection: async () => 'v1.34.0-simulated',
    });
    const claims = { sub: name, clusterUID: name, node, intervalMs, readsLeases: true };
    const keyring = new Keyring(simulated, createPrivateKey(key));
    const parts = {
      ...runtime,
      api,
      own: simulated,
      observer: new Observer([{ api: simulated, path: '/leases' }], { ...runtime, pollMs: observerPollMs }),
      stats: new AgentStats(),
      identity: new Identity(claims, keyring.key, clock),
      keyring,
      timers,
      delay,
      route: () => route,
      rereadRoute() {},
    };
    void runAgent(parts, () => {});
    await sleep(clock, startSpacingMs);
  }
}

function takeStats(): SwarmStats {
  const stats = { tunnels, longestDelayMs: loopDelay.max / 1e6 };
  loopDelay.reset();
  return stats;
}

async function control(request: IncomingMessage, response: ServerResponse): Promise<void> {
  response.shouldKeepAlive = false;
  if (request.method === 'GET') return void response.end(JSON.stringify(takeStats()));
  const isFirst = endpoints.length === 0;
  endpoints = (await json(request)) as number[];
  if (isFirst) void startAgents();
  response.end();
}

actAsService();
recordTunnels();
loopDelay.enable();
createServer((request, response) => void control(request, response)).listen(controlPort, '127.0.0.1', () =>
  console.log('the swarm is listening'),
);
