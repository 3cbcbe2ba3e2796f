import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { pluginPath, queryPath } from '../../shared/api/endpoints.ts';
import { createApi } from '../harness/create-api.ts';
import type { Member } from '../harness/create-member.ts';
import type { Daemon } from '../harness/daemon.ts';
import { outputOf } from '../harness/sandbox.ts';
import { frontProxyName, type User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const joinFlags = ['--interval', '1s'];
let fleet: Fleet;
/** A cluster that is not joined at first. */
let spare: Member;

const fed = (line: string, user?: User) => fleet.fed(line.split(' '), { user });
const fedOutput = async (line: string) => outputOf(await fed(line), line);
const apply = async (cluster: Pick<Member, 'kubectl'>, stdin: string, verb = 'apply') =>
  outputOf(await cluster.kubectl([verb, '-f', '-'], { stdin }), verb);
const grant = async (flags: string, verb?: string) => apply(fleet, await fedOutput(`grant ${flags}`), verb);

/** An answer in short: items as CLUSTER/NAMESPACE/NAME, and each cluster's reason or else its state. */
async function get(line: string, user?: User) {
  const { code, stdout, stderr } = await fed(`get ${line} -o json`, user);
  if (!stdout) throw new Error(`get ${line} exited with ${code}: ${stderr}`);
  const { items, coverage } = JSON.parse(stdout);
  return {
    code,
    items: items.map(({ metadata: { annotations, namespace, name } }) =>
      [annotations['kubectl-fed.dev/cluster'], namespace, name].join('/'),
    ),
    clusters: Object.fromEntries(
      coverage.clusters.map(({ name, state, reason }) => [name, reason ? `${state}: ${reason}` : state]),
    ),
    hidden: coverage.hidden,
    message: coverage.clusters.find(({ message }) => message)?.message,
  };
}

const nothing = { code: 1, items: [], clusters: {}, hidden: 2 };

beforeAll(async () => {
  const members = ['eu-1', 'us-1'].map((name) => ({ name, controllers: false, joinFlags }));
  fleet = await startFleet({ members, controlPlane: { controllers: false } });
  spare = await fleet.addCluster({ name: 'spare', controllers: false, joinFlags });
  await spare.createPods({ namespace: 'shop', app: 'spare', count: 1, status: 'Pending' });
  for (const cluster of [fleet.controlPlane, fleet.member('eu-1'), fleet.member('us-1')]) {
    for (const namespace of ['shop', 'bank'])
      await cluster.createPods({ namespace, count: 1, status: 'Pending' });
    await cluster.api.post('/api/v1/namespaces/shop/secrets', { metadata: { name: 'db' } });
  }
});
afterAll(() => fleet?.stop());

describe('users', () => {
  beforeAll(async () => {
    await grant('--user alice -n shop --clusters eu-1');
    await grant('--group developers --clusters us-1');
  });

  test.each(['get pods -A -o json', 'clusters'])('a user without rights runs %s', async (line) => {
    const result = await fed(line, 'carol');
    expect(result).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^error: .*fed grant.*\n$/),
    });
  });

  test('a user is granted one namespace in one cluster', async () => {
    expect(await get('pods -n shop', 'alice')).toEqual({
      code: 0,
      items: ['eu-1/shop/web-0'],
      clusters: { 'eu-1': 'fresh' },
      hidden: 1,
    });
    const { items, hidden } = JSON.parse((await fed('clusters -o json', 'alice')).stdout);
    expect([items.map(({ metadata }) => metadata.name), hidden]).toEqual([['eu-1'], 1]);
  });

  test.each(['pods -n bank', 'pods -A', 'namespaces -n shop', 'secrets -n shop'])(
    'that user asks for %s',
    async (line) => expect(await get(line, 'alice')).toEqual(nothing),
  );

  test('that user names a forbidden cluster and an unknown one, and cannot tell them apart', async () => {
    expect(await get('pods -n shop --clusters eu-1,us-1,zz-1', 'alice')).toEqual({
      code: 3,
      items: ['eu-1/shop/web-0'],
      clusters: { 'eu-1': 'fresh', 'us-1': 'missing: Forbidden', 'zz-1': 'missing: Forbidden' },
      hidden: 0,
      message: expect.stringMatching(/"alice" may not list pods in namespace "shop".*kubectl fed grant/),
    });
  });

  test.each(['alice', 'bob'] as const)('%s tries the grant on the control plane itself', async (user) => {
    const api = fleet.controlPlane.apiOf(user);
    for (const path of [
      '/api/v1/namespaces/shop/pods',
      '/api/v1/namespaces/shop/secrets/db',
      '/api/v1/namespaces/fed-system/secrets',
      '/apis/kubectl-fed.dev/v1alpha1/memberclusters',
    ]) {
      expect([path, (await api.request('GET', path)).status]).toEqual([path, 403]);
    }
  });

  test('a group is granted one cluster, and an admin checks it with --as', async () => {
    const items = ['us-1/bank/web-0', 'us-1/shop/web-0'];
    const expected = { code: 0, items, clusters: { 'us-1': 'fresh' }, hidden: 1 };
    expect(await get('pods -A', 'bob')).toEqual(expected);
    expect(await get('pods -A --as dave --as-group other --as-group developers')).toEqual(expected);
    expect(await get('pods -A --as alice')).toEqual(nothing);
  });

  test('a user who may not impersonate tries --as', async () => {
    expect(await fed('get pods -A --as admin --as-group system:masters', 'alice')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('cannot impersonate'),
    });
  });

  test('a name is not ASCII, and its grant is taken back', async () => {
    await grant('--user zoë --clusters eu-1');
    const line = 'pods -n bank --as zoë --as-group developers';
    expect((await get(line)).items).toEqual(['eu-1/bank/web-0', 'us-1/bank/web-0']);
    await grant('--user zoë --clusters eu-1', 'delete');
    expect(await get(line)).toMatchObject({ items: ['us-1/bank/web-0'], hidden: 1 });
  });

  /** Binds a hand-written role that has these verbs on everything, in one namespace or else everywhere. */
  async function bindWildcard(user: string, verbs: string[], namespace?: string) {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const path = `/apis/rbac.authorization.k8s.io/v1/${namespace ? `namespaces/${namespace}/` : 'cluster'}`;
    const metadata = { name: `wildcard-${user}` };
    const { api } = fleet.controlPlane;
    await api.post(`${path}roles`, { metadata, rules: [{ apiGroups: ['*'], resources: ['*'], verbs }] });
    const subjects = [{ kind: 'User', name: user }];
    await api.post(`${path}rolebindings`, { metadata, roleRef: { kind, ...metadata }, subjects });
  }

  test('a read-only wildcard role on the control plane opens nothing, and is told what it lacks', async () => {
    await bindWildcard('viewer', ['get', 'list', 'watch']);
    const lack = /create\\?" on clusters\/proxy/;
    const commands = [
      'get pods -A',
      'get pods -A --cached',
      'get pods -A --clusters eu-1',
      'watch pods -A',
      'logs -n shop -l app=web',
      'clusters',
      'clusters --clusters eu-1',
      'history',
      'diagnose',
      'hubs',
      'kubeconfig',
    ];
    const paths = [
      `${pluginPath}/resources`,
      ...['clusters/eu-1', 'fleets/all', 'fleets/strict'].flatMap((context) =>
        ['/apis', '/api/v1/pods', '/api/v1/pods?watch=1', '/api/v1/namespaces/shop/pods/web-0'].map(
          (path) => `${queryPath}/${context}/proxy${path}`,
        ),
      ),
    ];
    for (const line of [...commands, ...paths]) {
      const args = line.startsWith('/') ? ['get', '--raw', line] : ['fed', ...line.split(' ')];
      const { code, stdout, stderr } = await fleet.kubectl([...args, '--as', 'viewer']);
      expect.soft([line, code, stdout + stderr]).toEqual([line, 1, expect.stringMatching(lack)]);
      expect.soft(stdout + stderr).not.toContain('us-1');
    }
  });

  test('a wildcard Role in one namespace does not widen a grant to other clusters', async () => {
    await Promise.all([grant('--user owner -n shop --clusters eu-1'), bindWildcard('owner', ['*'], 'bank')]);
    expect(await get('pods -n bank --as owner')).toMatchObject({ items: ['eu-1/bank/web-0'], hidden: 1 });
    const path = `${queryPath}/fleets/all/proxy/api/v1/namespaces/bank/pods`;
    const { items } = JSON.parse((await fleet.kubectl(['get', '--raw', path, '--as', 'owner'])).stdout);
    expect(items.map(({ metadata }) => metadata.name)).toEqual(['web-0@eu-1']);
  });

  test('Secrets need the verb "use" on the hub, and then the consent of the member', async () => {
    const line = 'secrets -n shop --clusters us-1';
    const refused = { code: 1, items: [], clusters: { 'us-1': 'missing: Forbidden' } };
    expect(await get(line, 'bob')).toMatchObject({ ...refused, message: expect.stringContaining('"use"') });

    const rbac = '/apis/rbac.authorization.k8s.io/v1/namespaces/shop';
    const metadata = { name: 'fleet-secrets' };
    const rules = [{ apiGroups: ['members.kubectl-fed.dev'], resources: ['secrets'], verbs: ['use'] }];
    await fleet.controlPlane.api.post(`${rbac}/rolebindings`, {
      metadata,
      roleRef: { kind: 'Role', ...metadata },
      subjects: [{ kind: 'User', name: 'bob' }],
    });
    // A binding without its role is a plain "no", and must not fail the request.
    expect(await get(line, 'bob')).toMatchObject(refused);
    await fleet.controlPlane.api.post(`${rbac}/roles`, { metadata, rules });
    const ceiling = await get(line, 'bob');
    expect(ceiling).toMatchObject({ ...refused, message: expect.stringContaining('against the member: ') });

    const remedy = ceiling.message.split('against the member: ')[1];
    const env = { KUBECONFIG: fleet.member('us-1').kubeconfig };
    outputOf(await fleet.sandbox.run('sh', ['-c', remedy], { env }), remedy);
    expect(await get(line, 'bob')).toMatchObject({ code: 0, items: ['us-1/shop/db'] });
    expect(await get('secrets -n bank --clusters us-1')).toMatchObject(refused);
  });
});

describe('identity headers', () => {
  const path = `${pluginPath}/clusters`;
  const headers = { 'x-remote-user': 'admin', 'x-remote-group': 'system:masters' };

  async function askHub(login: { cert?: string; key?: string }, sent: Record<string, string> = headers) {
    const { data } = await fleet.controlPlane.api.get('/api/v1/namespaces/fed-system/configmaps/fed-hub-ca');
    const tls = {
      ca: data['ca.crt'],
      servername: 'fed-hub.fed-system.svc',
      cert: login.cert,
      key: login.key,
    };
    return createApi(fleet.sandbox, `https://127.0.0.1:${fleet.hub.apiPort}`, tls).request(
      'GET',
      path,
      undefined,
      sent,
    );
  }

  test("are believed with the front proxy's certificate, if they name a user", async () => {
    const login = await fleet.controlPlane.frontProxy!.issue(frontProxyName);
    expect(await askHub(login)).toMatchObject({ status: 200, body: { items: { length: 2 } } });
    expect(await askHub(login, {})).toMatchObject({ status: 401 });
  });

  test('come with no certificate, or with the right name from another CA', async () => {
    const closed = { code: expect.stringMatching(/CERTIFICATE_REQUIRED|UND_ERR_SOCKET|ECONNRESET|EPIPE/) };
    await expect(askHub({})).rejects.toMatchObject(closed);
    await expect(askHub(await fleet.controlPlane.authority.issue(frontProxyName))).rejects.toMatchObject(
      closed,
    );
  });

  test('come with a certificate whose name is not allowed', async () => {
    const login = await fleet.controlPlane.frontProxy!.issue('metrics-server');
    expect(await askHub(login)).toMatchObject({ status: 401, body: { reason: 'Unauthorized' } });
  });

  test('are added by a user to a request through the control plane', async () => {
    const answer = await fleet.controlPlane.apiOf('alice').request('GET', path, undefined, headers);
    expect(answer.body).toMatchObject({ items: [{ metadata: { name: 'eu-1' } }], hidden: 1 });
  });
});

// One story: each test starts where the one before left the spare cluster.
describe('agents', () => {
  const secrets = '/api/v1/namespaces/fed-agent/secrets';
  const skewed = (minutes: number) => ({
    nodeOptions: [`--import=${new URL('support/skewed-clock.js', import.meta.url).href}`],
    env: { CLOCK_SKEW_MS: String(minutes * 60_000) },
  });
  const newToken = async (flags = 'spare') => apply(spare, await fedOutput(`token ${flags}`));
  const linesOf = (daemon: Daemon) => daemon.logs().trimEnd().split('\n');
  /** How far ahead the agent's clock was at its last log line. */
  const skewMinutes = () =>
    Math.round((Date.parse(JSON.parse(spare.agent.tail(1)).time) - Date.now()) / 600_000) * 10;
  const podsOf = async (name: string) => (await get(`pods -n shop --clusters ${name}`)).items;

  async function eventsOf(name: string, reason: string) {
    const fields = `involvedObject.name=${name},reason=${reason}`;
    return (await fleet.controlPlane.api.get(`/api/v1/namespaces/default/events?fieldSelector=${fields}`))
      .items;
  }

  /** The hub ends the connection with each refusal, and a refused heartbeat is followed by a join. */
  async function twoMoreRefusals(member: Member) {
    const { heartbeat } = member.relays;
    const before = heartbeat.accepted;
    await waitFor(() => heartbeat.accepted >= before + 4);
  }

  test('the join token is wrong', async () => {
    outputOf(await spare.join(), 'join');
    await spare.api.patch(`${secrets}/fed-agent-join`, { stringData: { token: 'fed_mistyped' } });
    await spare.startAgent(skewed(10));
    const { message } = await fleet.waitForState('spare', 'Pending', { reason: 'TokenRejected' });
    expect(message).toMatch(/token is wrong.*kubectl fed join spare/);
    // The hub shows the refusal before its answer reaches the agent.
    await waitFor(() => spare.agent.logs().includes('TokenRejected'));
    expect(spare.agent.logs() + fleet.hub.logs()).not.toContain('fed_mistyped');
  });

  test('the join token has expired', async () => {
    await newToken('spare --ttl 1ms');
    const status = await waitFor(() => fleet.clusterState('spare'), {
      until: (seen) => /expired.*kubectl fed token spare/.test(seen!.message),
    });
    expect(status).toMatchObject({ state: 'Pending', reason: 'TokenRejected' });
  });

  test('a good token reaches an agent whose clock is ten minutes ahead', async () => {
    await newToken();
    await fleet.waitForState('spare', 'Ready');
    expect(await podsOf('spare')).toEqual(['spare/shop/spare-0']);
    expect(skewMinutes()).toBe(10);
  });

  test('the key is lost and the token is used, until a join mends it, with a clock ten minutes behind', async () => {
    await spare.api.delete(`${secrets}/fed-agent-key`);
    await spare.agent.restart('SIGTERM', skewed(-10));
    const { message } = await fleet.waitForState('spare', 'Offline', { reason: 'TokenRejected' });
    expect(message).toMatch(/wrong or used.*kubectl fed join spare/);
    outputOf(await spare.join(), 'join');
    await fleet.waitForState('spare', 'Ready');
    expect(await podsOf('spare')).toEqual(['spare/shop/spare-0']);
    expect(skewMinutes()).toBe(-10);
  });

  test('the join token has expired and every pod is replaced', async () => {
    const member = fleet.member('eu-1');
    await apply(member, await fedOutput('token eu-1 --ttl 1ms'));
    await member.agent.stop();
    await member.startAgent();
    await waitFor(() => fleet.clusterState('eu-1'), {
      until: (seen) => seen?.state === 'Ready' && seen.nodes?.join() === 'node-2',
    });
    expect(await podsOf('eu-1')).toEqual(['eu-1/shop/web-0']);
  });

  test('a joined cluster takes a second name', async () => {
    expect(await spare.join({ as: 'second' })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('already joined as spare'),
    });
    // A printed manifest passes no check of the plugin's, so the hub must refuse it too.
    const member = fleet.member('eu-1');
    await apply(member, await fedOutput('join second --interval 1s'));
    const agent = await member.startAgent();
    const { message } = await fleet.waitForState('second', 'Pending', { reason: 'AlreadyJoined' });
    expect(message).toContain('kubectl fed unjoin eu-1');
    expect(await podsOf('eu-1')).toEqual(['eu-1/shop/web-0']);
    await agent.stop();
  });

  test('a cluster is unjoined while its agent runs', async () => {
    await fedOutput('unjoin spare --yes');
    await waitFor(() => spare.relays.tunnel.open === 0);
    expect((await get('pods -A --clusters spare')).clusters).toEqual({ spare: 'missing: UnknownCluster' });
    await twoMoreRefusals(spare);
    await waitFor(() => spare.agent.tail(3).includes('KeyRejected'));
    const logs = () => [linesOf(spare.agent), linesOf(fleet.hub).filter((line) => line.includes('spare'))];
    const before = logs();
    await twoMoreRefusals(spare);
    expect(logs()).toEqual(before);
    expect(spare.agent.tail(3)).toContain('was unjoined');

    // The name comes back, and the old key does not.
    await fedOutput('join spare');
    await fleet.waitForState('spare', 'Pending', { reason: 'TokenRejected' });
    await fedOutput('unjoin spare --yes');
  });

  test('another cluster takes a joined name', async () => {
    expect(await spare.join({ as: 'us-1' })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/bound to another cluster.*--replace/),
    });
    await spare.api.patch('/api/v1/namespaces/fed-agent/configmaps/fed-agent', { data: { name: 'us-1' } });
    await newToken('us-1');
    await spare.agent.restart();
    await waitFor(async () => (await eventsOf('us-1', 'NameTaken')).length > 0);
    await twoMoreRefusals(spare);
    expect(await eventsOf('us-1', 'NameTaken')).toMatchObject([
      { message: expect.stringContaining('--replace') },
    ]);
    expect(await podsOf('us-1')).toEqual(['us-1/shop/web-0']);
  });

  test('--replace gives the name to a rebuilt cluster while the old one runs', async () => {
    const old = fleet.member('us-1');
    outputOf(await spare.join({ as: 'us-1', flags: [...joinFlags, '--replace'] }), 'join --replace');
    await waitFor(() => old.agent.logs().includes('unjoined or replaced'));
    await waitFor(() => old.relays.tunnel.open === 0);
    await fleet.waitForState('us-1', 'Ready');
    expect(await podsOf('us-1')).toEqual(['us-1/shop/spare-0']);
  });

  test("the hub's token file and an agent's CA file are swapped", async () => {
    const { controlPlane, hub } = fleet;
    const accounts = '/api/v1/namespaces/fed-system/serviceaccounts';
    const { pid } = spare.agent;

    writeFileSync(spare.agent.kubeconfig.caFile, controlPlane.authority.cert);
    await fleet.waitForState('us-1', 'APIServerDown');
    writeFileSync(spare.agent.kubeconfig.caFile, spare.authority.cert);

    writeFileSync(hub.kubeconfig.tokenFile, 'no-longer-valid');
    expect(await fed('get pods -A')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('could not check your rights'),
    });
    const { status } = await controlPlane.api.post(`${accounts}/fed-hub/token`, { spec: {} });
    writeFileSync(hub.kubeconfig.tokenFile, status.token);

    await fleet.waitForState('us-1', 'Ready');
    expect(await podsOf('us-1')).toEqual(['us-1/shop/spare-0']);
    expect(spare.agent.pid).toBe(pid);
  });

  test("an agent starts with a bad token file, and a CA that is not the hub's", async () => {
    const settings = '/api/v1/namespaces/fed-agent/configmaps/fed-agent';
    const { agent } = spare;
    const { data } = await spare.api.get(settings);
    await agent.stop();
    const seen = agent.logs().length;
    const logged = (reason: string) => waitFor(() => agent.logs().includes(reason, seen), { what: reason });
    await spare.api.patch(settings, { data: { 'ca.crt': spare.authority.cert } });
    writeFileSync(agent.kubeconfig.tokenFile, 'no-longer-valid');
    await agent.start({ args: ['--node-name=swapped'] });
    await logged('Unauthorized');

    const account = '/api/v1/namespaces/fed-agent/serviceaccounts/fed-member';
    const { status } = await spare.api.post(`${account}/token`, { spec: {} });
    writeFileSync(agent.kubeconfig.tokenFile, status.token);
    await logged('UntrustedCertificate');

    await spare.api.patch(settings, { data });
    await waitFor(() => fleet.clusterState('us-1'), {
      until: (state) => state?.state === 'Ready' && state.nodes?.join() === 'swapped',
    });
    expect(await podsOf('us-1')).toEqual(['us-1/shop/spare-0']);
  });
});
