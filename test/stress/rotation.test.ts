// One story on one fleet: each test starts where the one before it ended.
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { issueCertificate } from '../../agent/hub/controllers/x509.ts';
import { Identity } from '../../agent/member/connection/identity.ts';
import { clusterProxyPath, pluginPath } from '../../shared/api/endpoints.ts';
import { systemClock } from '../../shared/base/runtime.ts';
import { decodeSecret } from '../../shared/kube/secrets.ts';
import { agentPaths } from '../../shared/tunnel/messages.ts';
import { createApi } from '../harness/create-api.ts';
import type { Agent } from '../harness/create-member.ts';
import { Daemon } from '../harness/daemon.ts';
import { apiServicePath, dataPath, memberClustersPath } from '../harness/paths.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { buildRelease } from '../upgrade/build-release.ts';

const withoutRotation = { version: '0.1.0', commit: 'd1e767f935873b8061ef411bd27b0ddd2be0d7ff' };
const names = ['eu-1', 'eu-2', 'us-1'];
const caPath = dataPath('secrets', 'fed-system', 'fed-hub-ca');
const keyPath = dataPath('secrets', 'fed-agent', 'fed-agent-key');
const rolePath = '/apis/rbac.authorization.k8s.io/v1/namespaces/fed-agent/roles/fed-member';
let fleet: Fleet;
let released: Record<string, string>;
let standby: Agent;
/** The Secrets of the CA and of eu-1's key before any rotation. */
let first: { ca; key };

beforeAll(async () => {
  released = await buildRelease(withoutRotation);
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, joinFlags: ['--interval', '1s'] })),
    hub: { startBalancer },
  });
  const eu1 = fleet.member('eu-1');
  await Promise.all([fleet.hub.addReplica('hub-2'), eu1.startAgent()]);
  await waitFor(async () => (await fleet.clusterState('eu-1'))?.nodes.length === 2);
  standby = await eu1.startAgent();
  await standby.waitFor('it to stand by', () => standby.logs().includes('this pod stands by'));
  first = { ca: await fleet.controlPlane.api.get(caPath), key: await eu1.api.get(keyPath) };
});
afterAll(() => fleet?.stop());

const authority = async () => decodeSecret(await fleet.controlPlane.api.get(caPath));
const keyOf = async (name: string) => decodeSecret(await fleet.member(name).api.get(keyPath))['key.pem'];
const read = (name: string) => fleet.controlPlane.api.get(`${clusterProxyPath(name)}/version`);

async function rotate(...args: string[]) {
  const { code, stdout, stderr } = await fleet.fed(['rotate', ...args, '-o', 'json']);
  const { items = [], rotation } = JSON.parse(stdout || '{}');
  const rows = items.map(({ name, ca, key, reason }) => [name, ca, key, reason].filter(Boolean).join(' '));
  return { code, stderr, rows, ...rotation };
}

/** Ends the connections of an agent, and waits until it has made new ones. */
async function reconnect(name: string) {
  const { tunnel, heartbeat } = fleet.member(name).relays;
  const before = tunnel.accepted;
  for (const relay of [tunnel, heartbeat]) relay.cut();
  await waitFor(async () => tunnel.accepted > before && (await read(name)));
}

/** A server on loopback with a certificate from this root, which counts the handshakes and the requests that it gets. */
async function startServer(root: Record<string, string>) {
  const tls = await issueCertificate({ cert: root['tls.crt'], key: root['tls.key'] }, ['localhost']);
  const seen = { port: await reservePort(fleet.sandbox), requests: 0 };
  const server = createServer(tls, ({ socket }) => {
    seen.requests++;
    socket.destroy();
  });
  await once(server.listen(seen.port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return seen;
}

test('with no rotation on record, status does not say done, and bad input changes nothing', async () => {
  const [status, ...refused] = await Promise.all([
    rotate('status'),
    rotate('keys', 'eu-1', 'eu-9'),
    rotate('keys', 'ap-*'),
    rotate('ca', 'eu-1'),
    rotate('retire'),
  ]);
  expect(status).toMatchObject({ code: 3, complete: false, stderr: expect.stringContaining('no rotation') });
  expect(refused.map(({ code, stderr }) => [code, stderr.trim().split('\n').length])).toEqual([
    [2, 1],
    [2, 1],
    [2, 1],
    [1, 1],
  ]);
  expect(await rotate('status')).toEqual(status);
});

test('the CA and all keys are replaced at once, and no read fails on either replica', async () => {
  const keysBefore = await Promise.all(names.map(keyOf));
  const sinceOf = () => Promise.all(names.map(async (name) => (await fleet.clusterState(name))?.since));
  const readySince = await sinceOf();
  const failures: unknown[] = [];
  const reading = new AbortController();
  let rounds = 0;
  const reader = (async () => {
    for (; !reading.signal.aborted; rounds++) {
      await Promise.all(names.map((name) => read(name).catch((error) => failures.push(error))));
      await sleep(100);
    }
  })();
  const [ca, keys] = await Promise.all([rotate('ca'), rotate('keys')]);
  await waitFor(async () => (await fleet.clusterState('eu-1'))?.nodes.length === 2);
  reading.abort();
  await reader;

  expect(ca).toMatchObject({ code: 0, caPhase: 'Done', stderr: expect.stringContaining('back up') });
  expect(keys).toMatchObject({ code: 0, stderr: expect.stringContaining('back up') });
  expect(await rotate('status')).toMatchObject({ code: 0, rows: names.map((name) => `${name} Done Done`) });
  expect([failures, rounds > 10]).toEqual([[], true]);
  expect(await sinceOf()).toEqual(readySince);
  for (const name of names) expect(keysBefore).not.toContain(await keyOf(name));

  const stored = await authority();
  const { spec } = await fleet.controlPlane.api.get(apiServicePath);
  expect(stored['tls.crt']).not.toBe(decodeSecret(first.ca)['tls.crt']);
  expect(Object.values(stored)).not.toContain(decodeSecret(first.ca)['tls.key']);
  expect(Buffer.from(spec.caBundle, 'base64').toString()).toBe(stored['tls.crt']);
});

test('the old key opens nothing', async () => {
  const { metadata } = await fleet.member('eu-1').api.get('/api/v1/namespaces/kube-system');
  const claims = { sub: 'eu-1', clusterUID: metadata.uid, node: 'test', intervalMs: 1000 };
  const hub = createApi(fleet.sandbox, fleet.hub.relays.agents.url, { ca: (await authority())['tls.crt'] });
  async function statusWith(key: string) {
    const authorization = await new Identity(claims, createPrivateKey(key), systemClock).authorization();
    return (await hub.request('POST', agentPaths.testHeartbeat, {}, { authorization })).status;
  }
  expect(await statusWith(await keyOf('eu-1'))).toBe(200);
  expect(await statusWith(decodeSecret(first.key)['key.pem'])).toBe(401);
});

test('an agent distrusts the old root, which its ConfigMap still lists', async () => {
  const { api, agent, relays } = fleet.member('eu-2');
  const old = decodeSecret(first.ca);
  const { data } = await api.get(dataPath('configmaps', 'fed-agent', 'fed-agent'));
  expect(data['ca.crt'].trim()).toBe(old['tls.crt'].trim());
  const server = await startServer(old);
  relays.tunnel.target = server.port;
  relays.tunnel.cut();
  await agent.waitFor('a refusal', () => agent.logs().includes('UntrustedCertificate'));
  relays.tunnel.target = fleet.hub.agentEntry;
  expect(server.requests).toBe(0);
});

test('a standby that slept through both rotations takes over', async () => {
  const others = fleet.member('eu-1').agents.filter((agent) => agent !== standby);
  await Promise.all(others.map((agent) => agent.stop()));
  await waitFor(async () => (await fleet.clusterState('eu-1'))?.nodes.join() === standby.nodeName);
  expect(standby.logs()).not.toMatch(/KeyRejected|UntrustedCertificate/);
});

test('clusters that cannot follow are named, hold up the retirement, and survive a forced one', async () => {
  const [eu1, eu2, us1] = names.map((name) => fleet.member(name));
  const { rules } = await eu1.api.get(rolePath);
  const withoutUpdate = rules.filter(({ resources, verbs }) => `${resources} ${verbs}` !== 'secrets update');
  await eu1.api.patch(rolePath, { rules: withoutUpdate });
  await Promise.all([eu2.agent.stop('SIGKILL'), us1.agent.stop(), us1.join()]);
  const oldAgent = new Daemon(fleet.sandbox, {
    name: 'old-agent',
    command: released['fed-agent'],
    args: ['member', `--kubeconfig=${us1.agent.kubeconfig.path}`, '--node-name=old'],
  });
  await oldAgent.start();
  const storedState = async () =>
    (await fleet.controlPlane.api.get(`${memberClustersPath}/us-1`)).status.state;
  await waitFor(async () => (await fleet.clusterState('us-1'))?.nodes.join() === 'old');
  await waitFor(storedState, { until: (state) => state === 'Ready' });
  const signer = (await authority())['tls.crt'];

  const rows = ['eu-1 Waiting MissingRights', 'eu-2 Waiting NotConnected', 'us-1 Waiting OldAgent'];
  const stuck = await rotate('ca');
  expect(stuck).toMatchObject({ code: 3, caPhase: 'Distributing', rows });
  expect(stuck.stderr).toMatch(/eu-1 has not caught up .* needs join first/);
  const { 'tls.crt': signerNow, 'next.crt': superseded } = await authority();
  expect(signerNow).toBe(signer);

  // A second rotation begins during the first, and a replica crashes in the middle of it.
  await rotate('ca', '--timeout=1ms');
  const crashed = fleet.hub.replicas[1];
  const [forced] = await Promise.all([rotate('retire'), crashed.restart('SIGKILL')]);
  expect(forced).toMatchObject({ code: 3, caPhase: 'Retiring' });
  expect([signer, superseded]).not.toContain((await authority())['tls.crt']);
  await reconnect('us-1');

  await oldAgent.stop();
  await Promise.all([eu1.join(), eu2.agent.start(), us1.agent.start()]);
  expect(await rotate('status', '--wait')).toMatchObject({ code: 0, caPhase: 'Done' });
  await waitFor(() => fleet.controlPlane.api.get(`${pluginPath}/hubs`), {
    what: 'the replicas to reach each other under the new root',
    until: ({ items }) => items.map(({ state }) => state).join() === 'Ready,Ready',
  });
});

test('after a restore of the first CA, the steps in the docs bring a member back', async () => {
  const { api } = fleet.controlPlane;
  const us1 = fleet.member('us-1');
  await api.put(caPath, { ...(await api.get(caPath)), data: first.ca.data });
  await waitFor(async () => {
    us1.relays.heartbeat.cut();
    return us1.agent.logs().includes('UntrustedCertificate');
  });
  expect(await rotate('status')).toMatchObject({ caPhase: 'None' });

  await rotate('ca', '--timeout=1ms');
  await rotate('retire', '--timeout=1ms');
  await waitFor(async () => (await authority()).phase === 'Retiring');
  outputOf(await us1.join(), 'kubectl fed join');
  await reconnect('us-1');
  await waitFor(() => rotate('status', 'us-1'), { until: ({ rows }) => rows[0] === 'us-1 Done Done' });
});
