import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { queryPath } from '../../shared/api/endpoints.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import type { User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';

const base = `${queryPath}/clusters/eu-1/proxy`;
const backend = createServer((request, response) => request.pipe(response));
const kubeconfigs: Partial<Record<User, string>> = {};
let fleet: Fleet;
let member: Member;
let pod: Awaited<ReturnType<Member['runPod']>>;

/** alice reads, and bob edits. */
const kubectl = (user: User, line: string, { env = {}, stdin = '' } = {}) =>
  fleet.kubectl(line.split(' '), { stdin, env: { KUBECONFIG: kubeconfigs[user], ...env } });
const output = async (...args: Parameters<typeof kubectl>) => outputOf(await kubectl(...args), args[1]);
const refusal = (pattern: RegExp) => ({ code: 1, stderr: expect.stringMatching(pattern) });
const configMap = (name: string, value = 'a') =>
  JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { value } });

function start(user: User, line: string, env = {}) {
  const options = { env: { KUBECONFIG: kubeconfigs[user], ...env } };
  const child = fleet.sandbox.spawn(fleet.binaries.kubectl, line.split(' '), options);
  const seen = { stdout: '', exit: once(child, 'close').then(([code]) => code) };
  child.stdout!.on('data', (bytes) => (seen.stdout += bytes));
  onTestFinished(() => void child.kill());
  return seen;
}
const patience = { timeout: 15_000 };

beforeAll(async () => {
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  const joinFlags = ['--interval', '1s', '--edit-namespaces', 'default'];
  const members = [{ name: 'eu-1', controllers: false, joinFlags }];
  fleet = await startFleet({ members, controlPlane: { controllers: false } });
  member = fleet.member('eu-1');
  pod = await member.runPod({ name: 'web', ports: { 80: backend.address().port } });
  await Promise.all(
    [['alice'], ['bob', '--edit']].map(async ([user, ...flags]) => {
      const stdin = outputOf(await fleet.fed(['grant', '--user', user, ...flags]), 'grant');
      outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin }), 'create');
      const printed = await fleet.fed(['kubeconfig', 'eu-1'], { user });
      kubeconfigs[user] = fleet.sandbox.write(`elsewhere/${user}.yaml`, outputOf(printed, 'kubeconfig'));
    }),
  );
});
afterAll(async () => {
  backend.close();
  await fleet?.stop();
});

test("the plugin works with a printed kubeconfig's fleet context, and explains a cluster's", async () => {
  expect(await output('alice', 'fed get pods --context fleet')).toMatch(/^eu-1 +web /m);
  expect(await kubectl('alice', 'fed get pods')).toMatchObject(refusal(/eu-1 alone.*--context fleet/));
});

describe('a reader', () => {
  test('gets and describes what the member itself shows', async () => {
    for (const line of ['get pod web -o yaml', 'describe pod web']) {
      const direct = await member.kubectl(line.split(' '));
      expect(await kubectl('alice', line)).toEqual({ ...direct, code: 0 });
    }
    expect(await output('alice', 'get pods')).toMatch(/^web +1\/1 +Running/m);
    expect(await kubectl('alice', 'get pod nope')).toMatchObject(refusal(/NotFound.*"nope" not found/));
  });

  test('follows a log', async () => {
    pod.log().append('first');
    const logs = start('alice', 'logs -f web');
    await expect.poll(() => logs.stdout, patience).toBe('first\n');
    pod.log().append('second');
    await expect.poll(() => logs.stdout, patience).toBe('first\nsecond\n');
  });

  test("runs client-node's informer", async () => {
    const config = new KubeConfig();
    config.loadFromFile(kubeconfigs.alice!);
    const list = () => config.makeApiClient(CoreV1Api).listNamespacedConfigMap({ namespace: 'default' });
    const path = '/api/v1/namespaces/default/configmaps';
    const informer = makeInformer(config, path, list);
    const events: string[] = [];
    for (const verb of ['add', 'update', 'delete']) informer.on(verb, () => events.push(verb));
    await member.api.post(path, { metadata: { name: 'seen' } });
    await informer.start();
    onTestFinished(() => informer.stop());
    await member.api.patch(`${path}/seen`, { data: { a: 'b' } });
    await member.api.delete(`${path}/seen`);
    await expect.poll(() => events, patience).toEqual(['add', 'update', 'delete']);
  });

  test('may POST a question about their rights, and nothing else', async () => {
    expect(await output('alice', 'auth can-i list pods')).toBe('yes\n');
    expect(await output('alice', 'auth whoami')).toMatch(/Username +alice/);
    expect((await kubectl('alice', 'auth can-i create configmaps')).stdout).toMatch(/^no - user "alice"/);
    const created = await kubectl('alice', 'create configmap mine');
    expect(created).toMatchObject(refusal(/may not create configmaps.*fed grant --edit/));
    const review = (verb: string) =>
      fleet.controlPlane
        .apiOf('alice')
        .post(`${queryPath}/fleets/all/proxy/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`, {
          spec: { resourceAttributes: { verb, resource: 'pods' } },
        });
    expect([await review('watch'), await review('delete')].map(({ status }) => status.allowed)).toEqual([
      true,
      false,
    ]);
  });

  test('opens no shell, though a WebSocket starts with a GET', async () => {
    expect(await kubectl('alice', 'exec web -- true')).toMatchObject(
      refusal(/may not \w+ pods\/exec.*--debug/),
    );
  });

  test.each([
    ['/api/v1/namespaces/default/secrets', 403],
    ['/api/v1/watch/namespaces/default/%73ecrets', 403],
    ['/api/v1/namespaces/default/pods/web%2Fexec?command=true', 403],
    ['/api/v1/namespaces/default/pods/web/proxy/', 403],
    ['/api/v1/namespaces/default/pods/../secrets', 400],
    ['/metrics', 403],
  ])('is refused %s by the hub', async (path, code) => {
    const { status, body } = await fleet.controlPlane.apiOf('alice').request('GET', base + path);
    expect([status, body.message]).toEqual([
      code,
      expect.stringMatching(/user "alice"|segment|the hub serves/),
    ]);
  });
});

describe('an editor', () => {
  test('applies and deletes in an edit namespace', async () => {
    const large = 'b'.repeat(900_000);
    await output('bob', 'apply -f -', { stdin: configMap('small') });
    await output('bob', 'apply --server-side -f -', { stdin: configMap('large', large) });
    expect((await member.api.get('/api/v1/namespaces/default/configmaps/large')).data.value).toBe(large);
    expect(await output('bob', 'delete configmap small large')).toMatch(/small.*deleted.*\n.*large.*deleted/);
  });

  test("meets the member's ceiling elsewhere, and is told how to raise it", async () => {
    expect(await kubectl('bob', 'create configmap mine -n bank')).toMatchObject(
      refusal(/kubectl fed join eu-1 --edit-namespaces default,bank/),
    );
    expect((await kubectl('bob', 'auth can-i create pods -n bank')).stdout).toMatch(/^no - cluster "eu-1"/);
  });

  test("is refused by admission, in the member's own words", async () => {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await member.api.patch('/api/v1/namespaces/default', { metadata: { labels } });
    const run = () => kubectl('bob', 'run root --image=app --dry-run=server');
    await expect.poll(run, patience).toMatchObject(refusal(/violates PodSecurity/));
  });

  describe.each([
    ['WebSocket', 'true', /GET.*101 Switching/],
    ['SPDY', 'false', /POST.*101 Switching/],
  ])('over %s', (protocol, value, upgraded) => {
    const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: value, KUBECTL_PORT_FORWARD_WEBSOCKETS: value };

    test('runs a command, with its input and exit code', async () => {
      const result = await kubectl('bob', 'exec -v6 -i web -- sh', { env, stdin: 'echo hi; exit 7' });
      expect(result).toEqual({ code: 7, stdout: 'hi\n', stderr: expect.stringMatching(upgraded) });
    });

    test('copies a file there and back', async () => {
      const [sent, back] = ['sent', 'back'].map((name) => fleet.sandbox.path(`${protocol}/${name}`));
      writeFileSync(sent, randomBytes(3 << 20));
      await output('bob', `cp ${sent} web:${protocol}`, { env });
      await output('bob', `cp web:${protocol} ${back}`, { env });
      expect(readFileSync(back).equals(readFileSync(sent))).toBe(true);
    });

    test('forwards a port', async () => {
      const forward = start('bob', 'port-forward --address 127.0.0.1 web :80', env);
      await expect.poll(() => forward.stdout, patience).toMatch(/^Forwarding from \S+ /);
      const answer = await fetch(`http://${forward.stdout.split(' ')[2]}`, { method: 'POST', body: 'ping' });
      expect(await answer.text()).toBe('ping');
    });
  });
});

test('a cluster that has not joined is an error, never an object that is absent', async () => {
  const { status, body } = await fleet.controlPlane.api.request(
    'GET',
    `${queryPath}/clusters/nope/proxy/api/v1/nodes/a`,
  );
  expect([status, body.reason]).toEqual([503, 'UnknownCluster']);
  expect(await fleet.fed(['kubeconfig', 'nope'])).toMatchObject({
    ...refusal(/"nope" has joined/),
    stdout: '',
  });
});

test('the cluster goes down: streams that are cut fail, and kubectl shows why, also with no cached discovery', async () => {
  pod.log().append('last');
  writeFileSync(`${pod.dir}/file`, 'last');
  const streams = [
    start('alice', 'logs -f web'),
    ...['true', 'false'].map((value) =>
      start('bob', 'exec web -- tail -f file', { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: value }),
    ),
  ];
  await expect.poll(() => streams.every(({ stdout }) => stdout.includes('last')), patience).toBe(true);
  await member.agent.stop();
  expect(await Promise.all(streams.map(({ exit }) => exit))).toEqual([1, 1, 1]);
  const { message } = await fleet.waitForState('eu-1', 'Offline');
  for (const flag of ['', ` --cache-dir=${fleet.sandbox.path('empty')}`]) {
    const result = await kubectl('alice', `get pods${flag}`);
    expect(result).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(`cluster "eu-1": ${message}`),
    });
  }
});
