/** The tests run in order on one fleet: eu-1 has joined, and `fresh` joins on the way. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { version } from '../../shared/base/version.ts';
import type { Member } from '../harness/create-member.ts';
import { byImage, type PodDriver } from '../harness/drive-pods.ts';
import type { Relay } from '../harness/relay.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';

const eks = 'arn:aws:eks:eu-west-1:123456789012:cluster/prod-eu';
const gke = 'gke_shop_us-east1_prod-us';
const openShift = 'default/api-prod-us:6443/admin';
const inHub = '/api/v1/namespaces/fed-system';
const clustersPath = '/apis/kubectl-fed.dev/v1alpha1/memberclusters';

let fleet: Fleet;
let fresh: Member;
let silent: Relay;
let env: { KUBECONFIG: string };
let hubCa: string;
const drivers: Record<string, PodDriver> = {};

beforeAll(async () => {
  const joinFlags = ['--read-groups=node.k8s.io', '--edit-namespaces=default'];
  fleet = await startFleet({ members: [{ name: 'eu-1', joinFlags }], controlPlane: { controllers: false } });
  fresh = await fleet.addCluster('fresh');
  const { controlPlane, sandbox } = fleet;
  for (const member of fleet.members.values()) {
    const metadata = { name: 'node-1', labels: { 'kubernetes.io/os': 'linux' } };
    await member.api.post('/api/v1/nodes', { metadata });
    // No controller takes off the taint that a new node gets.
    await member.api.patch('/api/v1/nodes/node-1', { spec: { taints: null } });
    drivers[member.name] = member.drivePods();
  }
  await setFleetImage('kubectl-fed:1');
  hubCa = (await controlPlane.api.get(`${inHub}/configmaps/fed-hub-ca`)).data['ca.crt'];

  silent = await fleet.startRelay(fresh.port);
  const admin = fresh.contextOf('admin');
  const path = writeKubeconfig(sandbox, 'many.kubeconfig', [
    controlPlane.contextOf('admin'),
    { ...fleet.member('eu-1').contextOf('admin'), name: eks },
    { ...admin, name: gke },
    { ...admin, name: openShift },
    { ...fresh.contextOf('alice'), name: 'prod-alice' },
    { ...admin, name: 'prod-login' },
    { ...admin, name: 'silent', server: silent.url },
  ]);
  const config = parse(readFileSync(path, 'utf8'));
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'false', interactiveMode: 'Never' };
  config.users.find(({ name }) => name === 'prod-login').user = { exec };
  env = { KUBECONFIG: sandbox.write('many.kubeconfig', stringify(config)) };
});
afterAll(() => fleet?.stop());

/** As `init --image` does, which would also move the hub into the cluster. */
const setFleetImage = (image: string) =>
  fleet.controlPlane.api.patch(`${inHub}/configmaps/fed-hub`, { data: { image } });
const fed = (line: string) => fleet.fed(line.split(' '), { env });
const succeed = async (line: string) => outputOf(await fed(line), line);
const specs = async () =>
  Object.fromEntries(
    (await fleet.controlPlane.api.get(clustersPath)).items.map(({ metadata, spec }) => [metadata.name, spec]),
  );

async function joinMany(line: string) {
  const { code, stdout, stderr } = await fed(`join -o json --timeout=60s --contexts ${line}`);
  if (!stdout) throw new Error(stderr);
  const { items, coverage } = JSON.parse(stdout);
  return { code, stderr, coverage, ...Object.fromEntries(items.map((item) => [item.context, item])) };
}

const offline = (ca: string, flags = '') =>
  succeed(
    `join prod-us --offline --kubeconfig=absent --hub-ca=${fleet.sandbox.write('ca.pem', ca)} --hub-url=${fleet.hub.relays.agents.url} --image=kubectl-fed:1${flags}`,
  );

const agentImages = async ({ api }: Member) =>
  (await api.get('/api/v1/namespaces/fed-agent/pods')).items.map(({ spec }) => spec.containers[0].image);

async function applyToFresh(stdin: string) {
  outputOf(await fresh.kubectl(['apply', '-f', '-'], { stdin }), 'kubectl apply');
}

test('a pattern that matches no context is a usage error, with the likely cause', async () => {
  expect(await fed('join --contexts prod-e*')).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(
      /^error: --contexts matches no context; give full names such as "arn:.*\n$/,
    ),
  });
});

test('with no control plane, join renders what a dry run does, and leaves out a key in the CA file', async () => {
  const key = readFileSync(fresh.roots.signer.keyFile, 'utf8');
  expect(await offline(key + hubCa)).toBe(await succeed('join prod-us --dry-run'));
});

test("a member with another hub's agent, or with settings that only it knows, is refused", async () => {
  await applyToFresh(await offline(fresh.authority.cert));
  expect(await joinMany(gke)).toMatchObject({
    code: 1,
    [gke]: { result: 'Failed', reason: 'AlreadyJoined', message: expect.stringContaining('another hub') },
  });
  await applyToFresh(
    await offline(hubCa + fresh.authority.cert, ' --read-groups=node.k8s.io --image=mirror/kubectl-fed:1'),
  );
  expect(await joinMany(gke)).toMatchObject({
    code: 1,
    [gke]: { result: 'Failed', message: expect.stringContaining('(--hub-ca, --image, --read-groups)') },
  });
  await applyToFresh(await offline(hubCa));
  expect(Object.keys(await specs())).toEqual(['eu-1']);
});

test('a silent context holds up no other, and a dry run changes nothing', async () => {
  silent.blackHole();
  const args = ['join', '--contexts', `silent,${gke},${eks}`, '--dry-run', '--request-timeout=0'];
  const child = fleet.spawnFed(args, { env });
  let table = '';
  child.stdout!.on('data', (chunk) => (table += chunk));
  const closed = once(child, 'close');
  await waitFor(() => /prod-us +WouldJoin/.test(table) && /eu-1 +WouldUpdate/.test(table));
  silent.refuse();
  expect((await closed)[0]).toBe(3);
  expect(table).toMatch(/^silent +<none> +Failed +<none> +Unreachable: /m);
  expect(Object.keys(await specs())).toEqual(['eu-1']);
});

test('one run joins a new cluster, upgrades another with its own name and settings, and reports the rest', async () => {
  const before = await specs();
  const joining = joinMany('*prod*');
  await waitFor(() => fresh.api.get('/api/v1/namespaces/fed-agent/secrets/fed-agent-join'));
  await fresh.startAgent();
  expect(await joining).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('2 of 4 clusters done'),
    [eks]: { cluster: 'eu-1', result: 'Updated', agentVersion: version },
    [gke]: { cluster: 'prod-us', result: 'Joined', agentVersion: version },
    [openShift]: { result: 'Alias', aliasOf: gke },
    coverage: {
      complete: false,
      clusters: [
        { name: eks, state: 'fresh' },
        { name: gke, state: 'fresh', aliases: [openShift] },
        { name: 'prod-alice', state: 'missing', reason: 'Forbidden' },
        { name: 'prod-login', state: 'missing', reason: 'LoginFailed' },
      ],
    },
  });
  expect(await specs()).toEqual({ ...before, 'prod-us': {} });
  const { api } = fleet.member('eu-1');
  await api.get('/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/fed-access-edit');
  const { data } = await api.get('/api/v1/namespaces/fed-agent/configmaps/fed-agent');
  expect(data).toMatchObject({ name: 'eu-1', tunnelUrl: before['eu-1'].tunnelUrl });
  expect(await joinMany(`${eks},${gke}`)).toMatchObject({ code: 0, coverage: { complete: true } });
});

test('an agent that is older than the hub is shown as behind, and its upgrade is not done', async () => {
  expect(await succeed('clusters')).not.toContain('BEHIND');
  const NODE_OPTIONS = `--import=${new URL('older-agent.js', import.meta.url).href}`;
  await fresh.agent.restart('SIGKILL', { env: { NODE_OPTIONS } });
  await waitFor(() => fleet.clusterState('prod-us'), {
    until: (status) => status?.state === 'Ready' && status.agentVersion === '0.0.9',
  });
  expect(await fed('clusters')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/REASON +BEHIND\neu-1 .* <none>\nprod-us .* 0\.0\.9\n$/),
    stderr: expect.stringMatching(/^note: .*behind.*\(prod-us\)/),
  });
  expect(JSON.parse(await succeed('clusters -o json'))).toMatchObject({
    hubVersion: version,
    items: [{ status: { agentBehind: false } }, { status: { agentBehind: true } }],
  });
  expect(await joinMany(`${gke} --timeout=1s`)).toMatchObject({
    code: 1,
    [gke]: { result: 'Unfinished', reason: 'Behind', agentVersion: '0.0.9' },
  });
});

test('an upgrade is done only once the old pod is gone', async () => {
  await setFleetImage('kubectl-fed:2');
  expect(await joinMany(eks)).toMatchObject({ code: 0, [eks]: { result: 'Updated' } });
  expect(await agentImages(fleet.member('eu-1'))).toEqual(['kubectl-fed:2']);
});

test('a new route that fails is rolled back, and one that works is kept', async () => {
  const member = fleet.member('eu-1');
  const installed = async () =>
    (await member.api.get('/api/v1/namespaces/fed-agent/configmaps/fed-agent')).data;
  /** The member's pods run no process, so they get ready only once its agent has been started on the new settings. */
  async function moveHeartbeats(hubUrl: string, timeout: string) {
    drivers['eu-1']!.rule = () => undefined;
    const joining = fed(`join eu-1 --member-context=${eks} --hub-url=${hubUrl} --timeout=${timeout}`);
    await waitFor(installed, { until: (data) => data.hubUrl.startsWith(hubUrl) });
    await member.agent.restart('SIGKILL');
    drivers['eu-1']!.rule = byImage;
    return joining;
  }
  const before = { spec: (await specs())['eu-1'], settings: await installed() };
  const other = await fleet.startRelay(fleet.hub.agentEntry);

  other.refuse();
  expect(await moveHeartbeats(other.url, '8s')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^error: the agent did not reach the hub by its new route .* rolled back/m),
  });
  expect({ spec: (await specs())['eu-1'], settings: await installed() }).toEqual(before);
  await fleet.waitForState('eu-1', 'Ready');

  await other.heal();
  expect(await moveHeartbeats(other.url, '60s')).toMatchObject({ code: 0 });
  expect((await installed()).hubUrl).toContain(other.url);
});

test('an upgrade whose pods never start is not done, though the old agent keeps the cluster Ready', async () => {
  await setFleetImage('kubectl-fed:stuck');
  expect(await joinMany(`${eks} --timeout=2s`)).toMatchObject({
    code: 1,
    [eks]: { result: 'Failed', reason: 'Timeout', message: expect.stringContaining('rolled back') },
  });
  expect((await fleet.clusterState('eu-1'))?.state).toBe('Ready');
});

test("the control plane's own agent needs no URL, and the hub's certificate fits the one that it gets", async () => {
  const { controlPlane, hub } = fleet;
  const service = readFileSync(new URL('../../manifests/hub/agents-service.yaml', import.meta.url), 'utf8');
  await controlPlane.api.post(`${inHub}/services`, parse(service));
  await controlPlane.api.patch(`${inHub}/configmaps/fed-hub`, { data: { hubUrl: null } });
  expect(await fed('join other --dry-run')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('give --hub-url'),
  });

  await succeed('join home --member-context control-plane');
  const { data } = await controlPlane.api.get('/api/v1/namespaces/fed-agent/configmaps/fed-agent');
  expect(data.hubUrl).toBe('https://fed-hub-agents.fed-system.svc');
  const servername = new URL(data.hubUrl).hostname;
  const socket = connect({ host: '127.0.0.1', port: hub.agentPort, servername, ca: data['ca.crt'] });
  await once(socket, 'secureConnect');
  socket.destroy();

  const urlWith = async (flags: string) =>
    parseAllDocuments(await succeed(`join home --member-context control-plane --dry-run ${flags}`))
      .map((document) => document.toJS())
      .find(({ kind }) => kind === 'ConfigMap').data.hubUrl;
  await controlPlane.api.patch(`${inHub}/configmaps/fed-hub`, { data: { hubUrl: 'https://hub.test' } });
  expect(await urlWith('--labels=a=b')).toBe(data.hubUrl);
  expect(await urlWith('--https-proxy=http://proxy.test')).toBe('https://hub.test');
  expect(await urlWith('--hub-url=https://own.test')).toBe('https://own.test');
});
