/** Two clusters have objects of the same names and labels, and each client must stay in the one that it began in. */
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { queryPath } from '../../shared/api/endpoints.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import type { User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { pathWith } from './support/cached-program.ts';
import { startK9s } from './support/start-k9s.ts';

let fleet: Fleet;
const kubeconfigs: Partial<Record<User, string>> = {};
const pods = {};

const core = '/api/v1/namespaces/shop';
const apps = '/apis/apps/v1/namespaces/shop';
const labels = { app: 'web' };

const argsOf = (line: string, user: User = 'alice') =>
  `--kubeconfig ${kubeconfigs[user]} --context fleet -n shop ${line}`.split(' ');
const kubectl = (line: string, user?: User, env = {}) =>
  fleet.kubectl([...line.split(' '), ...argsOf('', user).slice(0, -1)], { env });
const sternEnv = () => ({ PATH: pathWith(fleet.sandbox, 'stern') });

/** Returns a function that waits for some output, and returns all so far. */
function follow(command: string, args: string[]) {
  const child = fleet.sandbox.spawn(command, args, { env: sternEnv() });
  onTestFinished(() => void child.kill());
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (chunk) => (output += chunk));
  return (text: string) =>
    waitFor(() => output, {
      what: `${args.join(' ')} to print ${text}`,
      until: (seen) => seen.includes(text),
      timeoutMs: 20_000,
    });
}

async function createShop({ name, api, runPod }: Member, number: number) {
  const pod = await runPod({ name: 'web-1-a', namespace: 'shop', labels });
  pod.log().append(`printed in ${name}`);
  pods[name] = pod;
  const workload = (metadata: object) => ({
    metadata: { labels, ...metadata },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } },
    },
  });
  const ownedBy = ({ apiVersion, kind, metadata }) => ({
    ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }],
  });
  const deployment = await api.post(`${apps}/deployments`, workload({ name: 'web' }));
  const set = await api.post(`${apps}/replicasets`, workload({ name: 'web-1', ...ownedBy(deployment) }));
  const { metadata, status } = await api.patch(`${core}/pods/web-1-a`, { metadata: ownedBy(set) });
  // stern passes over a container that has no ID.
  status.containerStatuses[0].containerID = `containerd://${number}`;
  await api.patch(`${core}/pods/web-1-a/status`, { status });
  await api.post(`${core}/events`, {
    metadata: { name: 'pulled' },
    involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace: 'shop', name: 'web-1-a', uid: metadata.uid },
    message: `happened in ${name}`,
  });
  const port = { port: 80 };
  await api.post(`${core}/services`, {
    metadata: { name: 'web' },
    spec: { selector: labels, ports: [port] },
  });
  await api.post('/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices', {
    metadata: { name: 'web', labels: { 'kubernetes.io/service-name': 'web' } },
    addressType: 'IPv4',
    ports: [{ name: '', ...port }],
    endpoints: [{ addresses: [`10.${number}.0.1`] }],
  });
  await api.post('/apis/networking.k8s.io/v1/namespaces/shop/ingresses', {
    metadata: { name: 'web' },
    spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
  });
  await api.post(`${core}/persistentvolumeclaims`, {
    metadata: { name: 'data' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  });
  await api.post(`${core}/pods`, {
    metadata: { name: 'db' },
    spec: {
      containers: [{ name: 'db', image: 'db' }],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
    },
  });
  // Each cluster has another kind of one API version.
  const schema = { openAPIV3Schema: { type: 'object', description: `Known only in ${name}.` } };
  await api.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${name}doors.shop.example` },
    spec: {
      group: 'shop.example',
      scope: 'Namespaced',
      names: { plural: `${name}doors`, kind: `${name.toUpperCase()}Door` },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['eu', 'us'].map((name) => ({ name, controllers: false, joinFlags: ['--interval', '1s'] })),
  });
  await Promise.all([...fleet.members.values()].map((member, index) => createShop(member, index + 1)));
  const grants = [['alice'], ['bob', '--clusters', 'eu']] as const;
  await Promise.all(
    grants.map(async ([user, ...flags]) => {
      const stdin = outputOf(await fleet.fed(['grant', '--user', user, ...flags]), 'grant');
      outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'apply');
      const contexts = outputOf(await fleet.fed(['kubeconfig'], { user }), 'kubeconfig');
      kubeconfigs[user] = fleet.sandbox.write(`contexts/${user}.yaml`, contexts);
    }),
  );
});
afterAll(() => fleet?.stop());

test.each([
  ['describe pod web-1-a@us', /Node: +stand-in@us.*By: +ReplicaSet\/web-1@us.*happened in us/s],
  ['describe deploy web@us', /OldReplicaSets: +<none>\nNewReplicaSet: +web-1@us /],
  ['describe rs web-1@us', /Pods Status: +1 Running/],
  ['describe node stand-in@us', /\(1 in total\).*web-1-a@us/s],
  ['describe service web@us', /Endpoints: +10\.2\.0\.1:80\n/],
  ['describe ingress web@us', /Default backend: +web@us:80 \(10\.2\.0\.1:80\)/],
  ['describe pvc data@us', /Used By: +db@us\n/],
  ['events --for pod/web-1-a@us', /Pod\/web-1-a@us +happened in us/],
  ['logs web-1-a@us', /^printed in us\n$/],
  ['logs deploy/web@us', /^printed in us\n$/],
  ['logs service/web@us --prefix', /^\[pod\/web-1-a@us\/app\] printed in us\n$/],
  ['get pods -l app=web,kubectl-fed.dev/cluster=us -o name', /^pod\/web-1-a@us\n$/],
])('kubectl %s stays in that cluster', async (line, expected) => {
  const result = await kubectl(line);
  expect(result).toEqual({ code: 0, stderr: '', stdout: expect.stringMatching(expected) });
  expect(result.stdout).not.toMatch(/\beu\b|10\.1\./);
});

test("a script gets the member's own references, labels and selectors", async () => {
  const { items } = JSON.parse((await kubectl('get pod/web-1-a@us deploy/web@us -o json')).stdout);
  const { api } = fleet.member('us');
  for (const [index, path] of [`${core}/pods/web-1-a`, `${apps}/deployments/web`].entries()) {
    const { spec, metadata } = await api.get(path);
    expect(items[index].spec).toEqual(spec);
    expect(items[index].metadata.labels).toEqual(metadata.labels);
    expect(items[index].metadata.ownerReferences).toEqual(metadata.ownerReferences);
  }
  const unlinked = await kubectl('logs deploy/web@us', 'alice', { KUBECTL_COMMAND_HEADERS: 'false' });
  expect(unlinked).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('command headers') });
});

test('logs and schemas need a right in their cluster', async () => {
  const read = (path: string) =>
    fleet.kubectl(['get', '--raw', `${queryPath}/fleets/all/proxy${path}`], { user: 'bob' });
  const [own, other, bare, mayOwn, mayOther, schema] = await Promise.all([
    ...['web-1-a@eu', 'web-1-a@us', 'web-1-a'].map((pod) => read(`${core}/pods/${pod}/log`)),
    ...['eu', 'us'].map((name) => kubectl(`auth can-i get pod/web-1-a@${name} --subresource log`, 'bob')),
    read('/openapi/v3/apis/shop.example/v1'),
  ]);
  expect(own.stdout).toBe('printed in eu\n');
  expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining('may not get pods/log') });
  expect(bare).toMatchObject({ code: 1, stderr: expect.stringContaining('"web-1-a@CLUSTER"') });
  expect([mayOwn.code, mayOther.code]).toEqual([0, 1]);
  expect(schema.stdout).toContain('Known only in eu');
  expect(schema.stdout).not.toContain('Known only in us');
});

test('kubectl explain knows the kinds of every cluster', async () => {
  expect((await kubectl('explain pod.spec.nodeName')).stdout).toContain('FIELD: nodeName <string>');
  for (const name of ['eu', 'us'])
    await expect
      .poll(async () => (await kubectl(`explain ${name}doors`)).stdout, { timeout: 20_000 })
      .toContain(`Known only in ${name}.`);
});

test('kubectl logs -f and stern follow one cluster, or all of them by name', async () => {
  const confined = [
    follow(fleet.binaries.kubectl, argsOf('logs -f deploy/web@us')),
    ...['deploy/web@us', 'service/web@us', 'pod/web-1-a@us', '--node stand-in@us web'].map((query) =>
      follow('stern', argsOf(query)),
    ),
  ];
  const all = follow('stern', argsOf('web'));
  await Promise.all([all('printed in eu'), ...[all, ...confined].map((printed) => printed('printed in us'))]);
  pods['eu'].log().append('later in eu');
  await all('web-1-a@eu app later in eu');
  pods['us'].log().append('later in us');
  await all('web-1-a@us app later in us');
  for (const printed of confined) expect(await printed('later in us')).not.toMatch(/\beu\b/);
});

test('k9s drills down, describes and shows logs within one cluster', async () => {
  const k9s = await startK9s(fleet.sandbox, argsOf('--command deployments'));
  const screens: string[] = [];
  await k9s.shows(/web@eu/, /web@us/);
  await k9s.press('Down');
  screens.push(await k9s.press('Enter', /pods\(.*\[1\]/i, /web-1-a@us/));
  screens.push(await k9s.press('l', /printed in us/));
  await k9s.press('Escape', /pods\(.*\[1\]/i);
  screens.push(await k9s.press('d', /happened in us/));

  await k9s.open('nodes', /stand-in_eu/, /stand-in_us/);
  await k9s.press('Down');
  screens.push(await k9s.press('d', /Name: +stand-in_us/, /web-1-a@us/));
  await k9s.press('Escape', /stand-in_eu/);
  screens.push(await k9s.press('Enter', /pods\(.*\[1\]/i, /web-1-a@us/));
  for (const screen of screens) expect(screen).not.toMatch(/[@_= ]eu\b/);
  await k9s.open('events', /events\(.*\[2\]/i);
});

test("a dark cluster's related objects are an error, and never none", async () => {
  await waitFor(async () => (await fleet.fed('get po,deploy,no -A --cached'.split(' '))).code === 0);
  fleet.member('us').relays.tunnel.refuse();
  await fleet.waitForState('us', 'TunnelDown');
  const lines = [
    'describe deploy web@us',
    'describe node stand-in@us',
    'events --for pod/web-1-a@us',
    'logs deploy/web@us',
    'logs -l app=web,kubectl-fed.dev/cluster=us',
    'get pods --field-selector spec.nodeName=new@us',
    'get replicasets -l kubectl-fed.dev/cluster=us',
    'auth can-i get pod/web-1-a@us --subresource log',
  ];
  for (const [index, result] of (await Promise.all(lines.map((line) => kubectl(line)))).entries())
    expect([lines[index], result]).toEqual([
      lines[index],
      { code: 1, stdout: '', stderr: expect.stringMatching(/cluster "?us\b/) },
    ]);
  const [stern, other, schema] = await Promise.all([
    fleet.sandbox.run('stern', argsOf('deploy/web@us'), { env: sternEnv() }),
    kubectl('describe deploy web@eu --warnings-as-errors'),
    kubectl('explain usdoors'),
  ]);
  expect(stern).toMatchObject({ code: 1, stderr: expect.stringContaining('cluster us is missing') });
  expect(other).toMatchObject({ code: 0, stdout: expect.stringContaining('web-1@eu') });
  expect(schema).toMatchObject({ code: 1, stderr: expect.stringContaining('cluster us is missing') });
});
