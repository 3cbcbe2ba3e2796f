import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { AgentStats } from '../../agent/member/connection/context.ts';
import { TunnelDialer } from '../../agent/member/connection/tunnel-dialer.ts';
import { parseManifests } from '../../plugin/commands/setup/manifests.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import { FedError } from '../../shared/base/errors.ts';
import { systemClock } from '../../shared/base/runtime.ts';
import { protocols } from '../../shared/tunnel/frame.ts';
import { Tunnel } from '../../shared/tunnel/tunnel.ts';
import { runWorkload } from '../e2e/support/run-workload.ts';
import { startTunnelLab } from '../e2e/support/start-tunnel-lab.ts';
import type { Agent, Member } from '../harness/create-member.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// The tests follow one cluster's pods, in order.
let fleet: Fleet;
let member: Member;
const metricsPorts = new Map<Agent, number>();

beforeAll(async () => {
  fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  member = await fleet.addCluster({ name: 'eu-1', controllers: false });
  outputOf(await member.join({ flags: ['--interval=1s', '--image=kubectl-fed:test'] }), 'join');
});
afterAll(() => fleet?.stop());

const ask = (pod: Agent, path: string) => fetch(`http://127.0.0.1:${metricsPorts.get(pod)}${path}`);
const running = () => member.agents.filter(({ pid }) => pid);
const tunnelNodes = async () => (await fleet.clusterState('eu-1'))!.nodes;
const read = () => fleet.controlPlane.api.get(`${queryPath}/clusters/eu-1/proxy/api/v1/namespaces/default`);
const initYaml = async () =>
  outputOf(await fleet.fed(['init', '--image=kubectl-fed:test', '--dry-run', '--offline']), 'init');

async function startPod(node?: string) {
  const port = await reservePort(fleet.sandbox);
  const pod = await member.startAgent({ node, args: [`--metrics-listen=127.0.0.1:${port}`] });
  metricsPorts.set(pod, port);
  await pod.waitFor('its readiness', async () => (await ask(pod, '/readyz')).ok);
  return pod;
}

async function metric(pod: Agent, series: string) {
  const lines = (await (await ask(pod, '/metrics')).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`fed_agent_${series} `))?.split(' ')[1]);
}

async function roles() {
  const nodes = await waitFor(tunnelNodes, { until: ({ length }) => length === 2 });
  const isActive = ({ nodeName }: Agent) => nodes.includes(nodeName);
  return { active: running().filter(isActive), standbys: running().filter((pod) => !isActive(pod)) };
}

/** A read would wait out a short gap, so the hub's tunnels are looked at too. */
async function expectNoGap(work: () => Promise<unknown>) {
  let done = false;
  const look = async () => {
    const [{ state, nodes }] = await Promise.all([fleet.clusterState('eu-1'), read()]);
    return state === 'Ready' && nodes.length > 0 ? undefined : `${state} with ${nodes.length} tunnels`;
  };
  const gap = waitFor(() => look().catch(String), { until: (seen) => done || Boolean(seen), intervalMs: 20 });
  await work().finally(() => (done = true));
  expect(await gap).toBeUndefined();
}

test('four pods start together: two are active, and the others never call the hub', async () => {
  await Promise.all([1, 2, 3, 4].map(() => startPod()));
  await fleet.waitForState('eu-1', 'Ready');
  const { active, standbys } = await roles();
  expect([active.length, standbys.length]).toEqual([2, 2]);
  for (const pod of standbys) {
    expect(pod.relays.tunnel.accepted + pod.relays.heartbeat.accepted).toBe(0);
    expect([await metric(pod, 'active'), await metric(pod, 'tunnel_up')]).toEqual([0, 0]);
  }
  const [pod] = active;
  expect(await metric(pod, 'active')).toBe(1);
  await waitFor(() => metric(pod, 'heartbeats_total{result="success"}'));
  await waitFor(() => metric(pod, 'tunnel_bytes_total{direction="received"}'));
  pod.relays.tunnel.cut();
  await waitFor(async () => (await metric(pod, 'reconnects_total')) === 1 && metric(pod, 'tunnel_up'));
});

test('one active pod is killed, and the other loses its egress: the standbys take over', async () => {
  const { active, standbys } = await roles();
  const [killed, walledIn] = active;
  await killed.stop('SIGKILL');
  expect((await read()).metadata.name).toBe('default');
  walledIn.relays.tunnel.refuse();
  walledIn.relays.heartbeat.refuse();
  const successors = standbys.map(({ nodeName }) => nodeName).sort();
  await waitFor(tunnelNodes, { until: (nodes) => nodes.join() === successors.join() });
  await waitFor(async () => (await metric(walledIn, 'active')) === 0);
  for (const path of ['/healthz', '/readyz']) expect((await ask(walledIn, path)).status).toBe(200);
  await member.heal();
  await fleet.waitForState('eu-1', 'Ready');
});

test('an active pod crashes and restarts: it does not stand by for its old Lease', async () => {
  const [crashed] = (await roles()).active;
  await crashed.stop('SIGKILL');
  const pod = await startPod(crashed.nodeName);
  await waitFor(() => metric(pod, 'tunnel_up'));
  expect(pod.logs()).not.toContain('"role":"standby"');
});

test('both active pods are stopped at once: they serve until the standby does', async () => {
  const { active, standbys } = await roles();
  await expectNoGap(async () => expect(await Promise.all(active.map((pod) => pod.stop()))).toEqual([0, 0]));
  await waitFor(tunnelNodes, { until: (nodes) => nodes.join() === standbys[0].nodeName });
});

test('a rolling update on the only node shows no gap', async () => {
  const [old] = running();
  await expectNoGap(async () => {
    await startPod(old.nodeName);
    expect(await old.stop()).toBe(0);
  });
  expect((await read()).metadata.name).toBe('default');
});

test('the installed DaemonSet passes its probes with no hub, and then works with the installed Deployment', async () => {
  const { sandbox, controlPlane, hub } = fleet;
  await Promise.all([hub, ...running()].map((daemon) => daemon.stop('SIGKILL')));
  const deployment = parseManifests(await initYaml()).find(({ kind }) => kind === 'Deployment');
  const deployments = '/apis/apps/v1/namespaces/fed-system/deployments';
  await controlPlane.api.post(deployments, deployment);
  // The ports are fixed, so the pods get an address of their own where the system has more than one.
  const podIP = process.platform === 'linux' ? `127.${randomInt(1, 255)}.${randomInt(255)}.2` : '127.0.0.1';
  const fields = { 'status.podIP': podIP, 'status.podIPs': podIP, 'spec.nodeName': 'the-node' };

  await runWorkload(sandbox, member, '/apis/apps/v1/namespaces/fed-agent/daemonsets/fed-agent', fields);
  const hubPod = await runWorkload(sandbox, controlPlane, `${deployments}/fed-hub`, fields);
  // In place of the two Services.
  for (const [name, port] of Object.entries({ api: hub.apiPort, agents: hub.agentPort })) {
    const service = createServer((client) =>
      pipeline(client, connect(hubPod.portOf(name), podIP), client, () => {}),
    );
    await once(service.listen(port, '127.0.0.1'), 'listening');
    sandbox.defer(() => service.close());
  }
  await waitFor(tunnelNodes, { until: (nodes) => nodes.join() === 'the-node' });
  expect((await waitFor(read)).metadata.name).toBe('default');
});

test('the kustomize bases hold what init and join install, and an API server accepts the examples', async () => {
  const build = async (dir: string) => {
    const path = fileURLToPath(new URL(`../../manifests/${dir}`, import.meta.url));
    return outputOf(await fleet.kubectl(['kustomize', path]), dir);
  };
  const names = (yaml: string) =>
    parseManifests(yaml)
      .map(({ kind, metadata }) => `${kind} ${metadata.name}`)
      .sort();
  const [hub, agent, init, join] = await Promise.all([
    build('hub'),
    build('member'),
    initYaml(),
    member.join({ flags: ['--dry-run'] }),
  ]);
  expect(names(hub)).toEqual(names(init));
  expect(names(agent)).toEqual(names(outputOf(join, 'join')));

  const examples = [
    ['load-balancer', fleet.controlPlane, 'type: LoadBalancer'],
    ['ingress', fleet.controlPlane, 'kind: Ingress'],
    ['few-nodes', member, 'kubectl-fed.dev/agent: "true"'],
  ] as const;
  const checks = examples.map(async ([example, cluster, shows]) => {
    const stdin = await build(`examples/${example}`);
    expect(stdin).toContain(shows);
    expect(stdin).not.toContain('image: kubectl-fed');
    const apply = ['apply', '--server-side', '--force-conflicts', '--dry-run=server', '-f', '-'];
    // The Service of this fleet's external hub is of another type.
    const objects = parseManifests(stdin).filter(
      ({ kind, metadata }) => `${kind} ${metadata.name}` !== 'Service fed-hub',
    );
    const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
    expect(await cluster.kubectl(apply, { stdin: list })).toMatchObject({ code: 0, stderr: '' });
  });
  await Promise.all(checks);
});

test('the hub drains a tunnel: the agent dials another, and keeps the first until the hub closes it', async () => {
  const lab = await startTunnelLab();
  onTestFinished(() => lab.sandbox.stop());
  const shared = { clock: systemClock, deadlines: systemClock, timers: lab.timers };
  const server = createHttpsServer(lab.tls);
  const tunnels: Tunnel[] = [];
  new WebSocketServer({ server }).on('connection', (websocket, { socket }) => {
    const tunnel = new Tunnel(websocket, socket, shared);
    tunnel.send({ type: 'hello', stream: 0, value: { protocol: protocols.max } });
    tunnels.push(tunnel);
  });
  const tunnelUrl = new URL(`https://127.0.0.1:${await lab.listen(server)}`);
  const stats = new AgentStats();
  const holder = new TunnelDialer(
    {
      ...shared,
      stats,
      log: console,
      signal: lab.sandbox.signal,
      identity: { authorization: async () => 'Bearer test' },
      route: () => ({ tunnelUrl, ca: lab.ca }),
      rereadRoute() {},
      report: () => ({}),
    },
    {},
  );
  void holder.run({ error: undefined, reconnectMs: 0, retryNow() {} });
  await waitFor(() => holder.isUp);
  tunnels[0].drain();
  await waitFor(() => stats.reconnects === 1);
  expect(tunnels.map(({ closed }) => closed.aborted)).toEqual([false, false]);
  tunnels[0].close(new FedError('Cancelled', 'the hub is stopping'));
  await waitFor(() => lab.sockets.size === 1);
  expect([holder.isUp, holder.error]).toEqual([true, undefined]);
});
