/** Who may do what, and who did it, as the audit logs of a real control plane and a real member record it. */
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { queryGroup, queryPath } from '../../shared/api/endpoints.ts';
import { membersGroup } from '../../shared/api/names.ts';
import type { Member } from '../harness/create-member.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf, Sandbox } from '../harness/sandbox.ts';
import type { User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const base = `${queryPath}/clusters/eu-1/proxy`;
const rbac = '/apis/rbac.authorization.k8s.io/v1';
const web = '/api/v1/namespaces/shop/pods/web';
const oddName = 'zoë) (user=alice';
const backend = createServer((request, response) => request.pipe(response));
const logs = new Sandbox();
const patience = { timeout: 15_000 };
const kubeconfigs: Partial<Record<User, string>> = {};
let fleet: Fleet;
let member: Member;

/** alice reads, bob edits in `default`, and carol debugs in `shop` and `default`. */
const kubectl = (user: User, line: string, { env = {}, stdin = '' } = {}) =>
  fleet.kubectl(line.split(' '), { stdin, env: { KUBECONFIG: kubeconfigs[user], ...env } });
const output = async (...args: Parameters<typeof kubectl>) => outputOf(await kubectl(...args), args[1]);
const fed = async (line: string, user?: User) => outputOf(await fleet.fed(line.split(' '), { user }), line);
const refusal = (pattern: RegExp) => ({ code: 1, stderr: expect.stringMatching(pattern) });

function auditFlags(name: string, rule: object): string[] {
  const rules = [{ level: 'Metadata', omitStages: ['RequestReceived'], ...rule }];
  const policy = JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules });
  return [
    `--audit-policy-file=${logs.write(`${name}.json`, policy)}`,
    `--audit-log-path=${logs.write(`${name}.log`, '')}`,
  ];
}

const linesOf = (text: string) =>
  text
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));
const eventsIn = (name: string) => linesOf(readFileSync(logs.path(`${name}.log`), 'utf8'));
const hubLines = (fields: object) =>
  linesOf(fleet.hub.logs()).filter(
    (line) => line.audit && Object.entries(fields).every(([key, value]) => line[key] === value),
  );

/** Finds the member's event, and returns its `User-Agent` with the user that the control plane logged under its ID. */
async function trace(verb: string, uri: RegExp) {
  const isIt = (event) => event.verb === verb && uri.test(event.requestURI);
  const { auditID, userAgent } = await waitFor(() => eventsIn('member').find(isIt), {
    what: `${verb} ${uri}`,
  });
  const { user, impersonatedUser = user } = await waitFor(() =>
    eventsIn('plane').find((event) => event.auditID === auditID),
  );
  return { auditID, userAgent, user: impersonatedUser.username };
}
const by = (user: string) => ({
  user,
  userAgent: expect.stringMatching(`^[-\\w]+/\\S+ \\(user=${user}\\)$`),
});

function start(args: string[], options: object) {
  const child = fleet.spawnKubectl(args, options);
  const seen = { stdout: '' };
  child.stdout!.on('data', (bytes) => (seen.stdout += bytes));
  onTestFinished(() => void child.kill());
  return seen;
}

beforeAll(async () => {
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  const apiServerFlags = auditFlags('member', { users: ['system:serviceaccount:fed-agent:fed-access'] });
  fleet = await startFleet({
    members: [{ name: 'eu-1', controllers: false, apiServerFlags }],
    controlPlane: {
      controllers: false,
      apiServerFlags: auditFlags('plane', { resources: [{ group: queryGroup }] }),
    },
  });
  member = fleet.member('eu-1');
  const pod = await member.runPod({ name: 'web', namespace: 'shop', ports: { 80: backend.address().port } });
  pod.log().append('ready');
  writeFileSync(`${pod.dir}/main`, 'echo attached');
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  const grants = [
    ['--group', 'sre'],
    ['--user', 'bob', '--edit', '-n', 'default'],
    ['--user', 'carol', '--debug', '-n', 'shop,default', '--clusters', 'eu-1'],
    ['--user', oddName, '--edit'],
    ['--serviceaccount', 'default:bot', '-n', 'shop'],
  ].map(async (flags) => outputOf(await fleet.fed(['grant', ...flags]), 'grant'));
  outputOf(await member.join({ flags: ['--edit-namespaces=default', '--debug-namespaces=shop'] }), 'join');
  outputOf(
    await fleet.kubectl(['create', '-f', '-'], { stdin: (await Promise.all(grants)).join('') }),
    'create',
  );
  const printed = await fed('kubeconfig');
  const { tokens } = fleet.controlPlane;
  for (const user of ['alice', 'bob', 'carol'] as const) {
    const own = printed.replace(tokens.admin, tokens[user]);
    kubeconfigs[user] = fleet.sandbox.write(`elsewhere/${user}.yaml`, own);
  }
});
afterAll(async () => {
  backend.close();
  await fleet?.stop();
  await logs.stop();
});

describe("the member's audit log names the user, under the control plane's audit ID", () => {
  test("for the plugin's lists, watches and logs, and for the contexts", async () => {
    start('fed watch limitranges -n shop'.split(' '), { user: 'alice' });
    await Promise.all([
      fed('get secrets -n default'),
      fed('logs web -n shop', 'alice'),
      output('alice', '--context fleet get resourcequotas -n shop'),
      output('bob', '--context eu-1 get replicationcontrollers -n default'),
    ]);
    expect(await trace('list', /default\/secrets/)).toMatchObject(by('admin'));
    expect(await trace('watch', /shop\/limitranges/)).toMatchObject(by('alice'));
    expect(await trace('get', /web\/log/)).toMatchObject(by('alice'));
    expect(await trace('list', /shop\/resourcequotas/)).toMatchObject(by('alice'));
    expect(await trace('list', /default\/replicationcontrollers/)).toMatchObject(by('bob'));
  });

  test("for a write, which keeps kubectl's field manager and gets one line in the hub's log", async () => {
    await output(
      'bob',
      '--context eu-1 create service externalname db --external-name=s3cret --field-manager=',
    );
    const { auditID, ...named } = await trace('create', /default\/services/);
    expect(named).toEqual(by('bob'));
    const { metadata } = await member.api.get('/api/v1/namespaces/default/services/db');
    expect(metadata.managedFields).toMatchObject([{ manager: 'kubectl' }]);
    expect(await waitFor(() => hubLines({ auditID }), { until: (lines) => lines.length > 0 })).toMatchObject([
      { audit: 'write', user: 'bob', clusters: ['eu-1'], verb: 'create', resource: 'services', status: 201 },
    ]);
  });

  test('whatever the client calls itself, and whatever the name', async () => {
    const path = '/api/v1/namespaces/default/configmaps';
    const headers = { 'user-agent': `my tool (user=alice) ${'x'.repeat(2000)}/1 (user=alice)` };
    const asOdd = { ...headers, 'impersonate-user': Buffer.from(oddName).toString('latin1') };
    const object = (name: string) => ({ metadata: { name }, data: { a: 'b' } });
    const direct = await member.api.request('POST', path, object('direct'), headers);
    const proxied = await fleet.controlPlane.api.request('POST', base + path, object('proxied'), asOdd);
    expect(proxied.body.metadata.managedFields[0].manager).toBe(
      direct.body.metadata.managedFields[0].manager,
    );
    expect(await trace('create', /default\/configmaps/)).toMatchObject({
      user: oddName,
      userAgent: expect.stringMatching(/^\w+\/1 \(user=zo%C3%AB%29%20%28user%3Dalice\)$/),
    });
  });
});

test("a Placement's writes name the Placement, in the member's log and in the hub's", async () => {
  const manifests = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'placed' } }];
  const placement = {
    apiVersion: 'kubectl-fed.dev/v1alpha1',
    kind: 'Placement',
    metadata: { name: 'web' },
    spec: { manifests },
  };
  await fleet.controlPlane.api.post(placementPath('default'), placement);
  const { auditID, userAgent } = await waitFor(() =>
    eventsIn('member').find(({ verb, objectRef }) => verb === 'patch' && objectRef?.name === 'placed'),
  );
  expect(userAgent).toMatch(/^kubectl-fed\/\S+ \(placement=default\/web\)$/);
  await expect
    .poll(() => hubLines({ auditID }), patience)
    .toMatchObject([{ audit: 'write', placement: 'default/web' }]);
});

test("each refusal gets one line in the hub's log, and a question gets none", async () => {
  const ask = (user: User, method: string, path: string, body?: object) =>
    fleet.controlPlane.apiOf(user).request(method, path, body);
  const review = { spec: { resourceAttributes: { verb: 'delete', resource: 'nodes' } } };
  await ask('alice', 'POST', `${base}/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`, review);
  await Promise.all([
    ask('alice', 'POST', `${base}/api/v1/namespaces/shop/services`, {}),
    ask('alice', 'POST', `${queryPath}/fleets/all/proxy/api/v1/namespaces/shop/endpoints`, {}),
    ask('admin', 'DELETE', `${base}/api/v1/nodes/stand-in`),
    fleet.fed('get secrets -n shop'.split(' '), { user: 'alice' }),
    fleet.fed('get secrets -n shop'.split(' ')),
  ]);
  const summaries = () =>
    hubLines({ audit: 'refusal' })
      .map((line) => [line.user, line.verb, line.resource, line.clusters, line.refusedBy].join(' '))
      .sort();
  await expect
    .poll(summaries, patience)
    .toEqual([
      'admin delete nodes eu-1 member',
      'admin list secrets eu-1 member',
      'alice create endpoints  hub',
      'alice create services eu-1 hub',
      'alice list secrets eu-1 hub',
    ]);
  expect(hubLines({ user: 'alice', audit: 'write' })).toEqual([]);
});

describe.each([
  ['websocket', 'true', 'get'],
  ['spdy', 'false', 'create'],
])('a debugger over %s', (protocol, value, verb) => {
  const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: value, KUBECTL_PORT_FORWARD_WEBSOCKETS: value };
  const inShop = (line: string) => `--context eu-1 -n shop ${line}`;

  test('runs a command, which the logs name without its arguments', async () => {
    expect(await output('carol', inShop('exec web -- echo s3cret'), { env })).toBe('s3cret\n');
    const { auditID, ...named } = await trace(verb, /web\/exec/);
    expect(named).toEqual(by('carol'));
    expect(hubLines({ auditID })).toMatchObject([{ audit: 'exec', user: 'carol', name: 'web', status: 101 }]);
    expect(fleet.hub.logs()).not.toContain('s3cret');
  });

  test('forwards a port', async () => {
    const line = inShop('port-forward --address 127.0.0.1 web :80');
    const forward = start(line.split(' '), { env: { KUBECONFIG: kubeconfigs.carol, ...env } });
    await waitFor(() => /^Forwarding from \S+ /.test(forward.stdout));
    const answer = await fetch(`http://${forward.stdout.split(' ')[2]}`, { method: 'POST', body: 'ping' });
    expect(await answer.text()).toBe('ping');
    expect(hubLines({ audit: 'exec', subresource: 'portforward', verb })).toHaveLength(1);
  });

  test('adds a container with kubectl debug, and attaches to it', async () => {
    const debug = kubectl(
      'carol',
      inShop(`debug web --image=tools --profile=general --attach -c ${protocol}`),
      { env },
    );
    const { spec } = await waitFor(() => member.api.get(web), {
      until: (pod) => pod.spec.ephemeralContainers?.at(-1).name === protocol,
    });
    const running = { imageID: '', ready: false, restartCount: 0, state: { running: {} } };
    const ephemeralContainerStatuses = spec.ephemeralContainers.map(({ name, image }) => ({
      name,
      image,
      ...running,
    }));
    await member.api.patch(`${web}/status`, { status: { ephemeralContainerStatuses } });
    expect(await debug).toMatchObject({ code: 0, stdout: expect.stringContaining('attached\n') });
    expect(await trace(verb, /web\/attach/)).toMatchObject(by('carol'));
  });
});

test('neither a debug grant nor a debug namespace allows another write', async () => {
  const attempts = (user: User) =>
    Promise.all(
      [
        ['PATCH', web],
        ['DELETE', web],
        ['POST', `${web}/eviction`],
        ['POST', '/api/v1/namespaces/shop/pods'],
        ['GET', '/api/v1/namespaces/shop/secrets'],
      ].map(async ([method, path]) => {
        const body = method === 'GET' ? undefined : {};
        return (await fleet.controlPlane.apiOf(user).request(method, base + path, body)).body.message;
      }),
    );
  expect(await attempts('carol')).toEqual(
    Array(5).fill(expect.stringMatching(/user "carol" (may not|cannot)/i)),
  );
  expect(await attempts('admin')).toEqual(Array(5).fill(expect.stringContaining('does not let the fleet')));
  await fleet.controlPlane
    .apiOf('carol')
    .patch(`${base}${web}/ephemeralcontainers`, { metadata: { labels: { a: 'b' } } });
  expect((await member.api.get(web)).metadata.labels).toBeUndefined();
  const inDefault = `${base}/api/v1/namespaces/default/pods/web/ephemeralcontainers`;
  await expect(fleet.controlPlane.apiOf('carol').patch(inDefault, {})).rejects.toThrow(
    '--debug-namespaces shop,default',
  );
});

test('the default ceiling reads Leases, RBAC objects, webhooks and APIServices', async () => {
  const kinds = 'leases,roles,rolebindings,clusterroles,clusterrolebindings,apiservices';
  const names = await fed(
    `get ${kinds},mutatingwebhookconfigurations,validatingwebhookconfigurations -A -o name`,
    'alice',
  );
  expect(names).toMatch(/lease\S*\/fed-agent-1/);
});

test('grant --list shows grants, and hand-written rights that the hub honours', async () => {
  const { api } = fleet.controlPlane;
  const metadata = { name: 'keys' };
  await api.post(`${rbac}/namespaces/default/roles`, {
    metadata,
    rules: [{ apiGroups: [membersGroup], resources: ['secrets'], verbs: ['*'] }],
  });
  const subjects = [{ kind: 'User', name: 'alice' }];
  await api.post(`${rbac}/namespaces/default/rolebindings`, {
    metadata,
    roleRef: { kind: 'Role', ...metadata },
    subjects,
  });
  // Her group opens the cluster, and the Role adds the Secrets.
  await waitFor(() => fleet.controlPlane.apiOf('alice').get(`${base}/api/v1/namespaces/default/secrets`));
  const { status } = await api
    .post('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'bot' } })
    .then(() => api.post('/api/v1/namespaces/default/serviceaccounts/bot/token', { spec: {} }));
  const asBot = await api.request('GET', base + web, undefined, { authorization: `Bearer ${status.token}` });
  expect(asBot.status).toBe(200);

  const [table, json, denied] = await Promise.all([
    fed('grant --list'),
    fed('grant --list -n shop --clusters us-1 -o json'),
    fleet.fed(['grant', '--list'], { user: 'alice' }),
  ]);
  expect(table.trimEnd().replaceAll(/ {2,}/g, ' ').split('\n')).toEqual([
    'SUBJECT ACCESS CLUSTERS NAMESPACE RESOURCES ONLY WITH',
    'Group/sre read * * * <none>',
    'Group/system:masters read,debug,edit,secrets,proxy * * * <none>',
    'ServiceAccount/default:bot read * shop * <none>',
    'User/alice read,edit,secrets * default secrets Group/sre',
    'User/bob read,debug,edit * default * <none>',
    'User/carol read,debug eu-1 default * <none>',
    'User/carol read,debug eu-1 shop * <none>',
    `User/${oddName} read,debug,edit * * * <none>`,
  ]);
  expect(JSON.parse(json).items.map(({ subject }) => subject.name)).toContain('default:bot');
  expect(json).not.toContain('"bob"');
  expect(denied).toMatchObject({ ...refusal(/must list all Roles/), stdout: '' });
});

test('diagnose finds a lost debug binding, a repeated join restores it, and a narrower one removes it', async () => {
  const binding = `${rbac}/namespaces/shop/rolebindings/fed-access-debug`;
  await member.api.delete(binding);
  await waitFor(
    async () => (await fleet.controlPlane.api.request('GET', `${base}${web}/attach`)).status === 403,
  );
  const { stdout } = await fleet.fed(['diagnose', 'eu-1']);
  expect(stdout).toMatch(/warning +ceiling .*may not debug in shop$/m);
  outputOf(await member.join({ flags: [] }), 'join');
  expect((await member.api.request('GET', binding)).status).toBe(200);
  outputOf(await member.join({ flags: ['--debug-namespaces='] }), 'join');
  expect((await member.api.request('GET', binding)).status).toBe(404);
});

test('a CRD that would drop --debug-namespaces stops the join before the member is changed', async () => {
  const { api } = fleet.controlPlane;
  const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/memberclusters.kubectl-fed.dev';
  const definition = await api.get(path);
  delete definition.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.debugNamespaces;
  await api.put(path, definition);
  const tried = `/apis/kubectl-fed.dev/v1alpha1/memberclusters/eu-1?dryRun=All`;
  await waitFor(
    async () => !(await api.patch(tried, { spec: { debugNamespaces: ['a'] } })).spec.debugNamespaces,
  );
  expect(await member.join({ flags: ['--debug-namespaces=shop'] })).toMatchObject(
    refusal(/too old for --debug-namespaces.*kubectl fed init/),
  );
  expect((await member.api.get(`${rbac}/namespaces/shop/rolebindings`)).items).toEqual([]);
});
