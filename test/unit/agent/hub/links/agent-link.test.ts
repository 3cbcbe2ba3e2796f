import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { defaultIntervalMs as intervalMs } from '../../../../../shared/api/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { decodeFrame, encodeFrame } from '../../../../../shared/tunnel/frame.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';
import { Tunnel } from '../../../../../shared/tunnel/tunnel.ts';
import { HubLab } from '../../../support/hub-lab.ts';

const timers = timersFor(intervalMs);
const tickMs = 500;

/** A cluster that is Ready. Its agent does what `agent` says. */
async function startCluster() {
  const lab = new HubLab();
  const { clock } = lab;
  const cluster = (await lab.start()).health();
  const agent = { beats: true, answers: true, report: { check: { ageMs: 0 } }, probes: [] as number[] };
  const link = () => cluster.links.of({ agent: 'a', intervalMs, version: '1' });
  const socket = new EventEmitter();
  const websocket = Object.assign(new EventEmitter(), {
    send(message: Buffer) {
      const { type, stream } = decodeFrame(message);
      if (type !== 'probe') return;
      agent.probes.push(stream);
      if (agent.answers) queueMicrotask(() => answer(stream));
    },
    close() {},
    terminate() {},
  });
  function answer(stream: number) {
    socket.emit('data');
    websocket.emit('message', encodeFrame({ type: 'answer', stream, value: { readMs: 0 } }));
  }
  link().attach(new Tunnel(websocket, socket, { clock, timers }));
  async function pass(ms: number) {
    for (let left = ms; left > 0; left -= tickMs) {
      if (agent.beats && clock.now() % intervalMs === 0) link().heartbeat(agent.report);
      await clock.advance(tickMs);
    }
    return `${cluster.status.state} ${cluster.status.reason}`;
  }
  expect(await pass(4 * intervalMs)).toBe('Ready Ready');
  return { lab, clock, cluster, agent, link, answer, pass };
}

test('a cluster that is well is probed each interval, and its heartbeat stays young', async () => {
  const { cluster, agent, pass } = await startCluster();
  const before = agent.probes.length;
  await pass(10 * intervalMs + tickMs);
  expect(agent.probes.length - before).toBe(10);
  expect(cluster.liveStatus).toMatchObject({ state: 'Ready', heartbeatAgeMs: tickMs });
});

test.each([
  [{ beats: false }, 'Degraded HeartbeatLost'],
  [{ answers: false }, 'TunnelDown ConnectionLost'],
  [{ beats: false, answers: false }, 'Offline NothingHeard'],
])('a cluster that was well goes on with %j', async (change, state) => {
  const { agent, pass } = await startCluster();
  Object.assign(agent, change);
  expect(await pass(10_000)).toBe(state);
});

test('news in the heartbeat of a cluster that is well is evaluated at once', async () => {
  const { cluster, link } = await startCluster();
  link().heartbeat({ kubernetesVersion: 'v1.35.0' });
  expect(cluster.status.kubernetesVersion).toBe('v1.35.0');
  link().heartbeat({ kubernetesVersion: 'v1.35.0', blocked: { code: 'Timeout', message: 'no answer' } });
  expect(cluster.status.reason).toBe('NewConnectionsBlocked');
  link().heartbeat({ kubernetesVersion: 'v1.35.0' });
  expect(cluster.status.reason).toBe('Ready');
});

test('the late answer to one probe does not pass for the answer to the next', async () => {
  const { cluster, agent, answer, pass } = await startCluster();
  agent.answers = false;
  await pass(intervalMs + timers.probeTimeoutMs + tickMs);
  answer(agent.probes.at(-2)!);
  await pass(tickMs);
  expect(cluster.links.agents[0].signals.probe).toMatchObject({ ok: false });
  answer(agent.probes.at(-1)!);
  await pass(tickMs);
  expect(cluster.links.agents[0].signals.probe).toMatchObject({ ok: true });
});

test('an agent that is dropped leaves no timer behind', async () => {
  const { lab, clock, cluster } = await startCluster();
  cluster.links.close(new FedError('KeyRejected', 'the key was revoked'));
  // This ends the replica's own timers, and none of a link's.
  lab.life.abort();
  await clock.advance(timers.intervalMs);
  expect(clock.pending).toBe(0);
});
