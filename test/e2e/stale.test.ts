import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clusterIdOf } from '../../shared/api/cluster-id.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import type { Member } from '../harness/create-member.ts';
import { memberClustersPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { readTables } from './support/read-tables.ts';

let fleet: Fleet;
/** The member that goes dark. The test still reaches its API server, to compare. */
let dark: Member;
let brokenAt: number;
/** The hub has followed every list since this time. */
let changedFrom: string;

const shop = '/api/v1/namespaces/shop';

async function getJson(args: string[], options?: CommandOptions) {
  const { code, stdout, stderr } = await fleet.fed(['get', ...args, '-o', 'json'], options);
  if (!stdout) throw new Error(stderr);
  const { items, coverage } = JSON.parse(stdout);
  return { code, items, coverage: coverage.clusters.find(({ name }) => name === 'dark') };
}

const changes = (line: string, options?: CommandOptions) =>
  fleet.fed(['changes', '--since', changedFrom, ...line.split(' ')], options);

const namesOf = (items) => items.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);

function createEvent(name: string, type: string, reason: string) {
  const involvedObject = { kind: 'Pod', namespace: 'shop', name: 'web-0', apiVersion: 'v1' };
  const at = new Date().toISOString();
  const times = { firstTimestamp: at, lastTimestamp: at };
  const event = { metadata: { name }, type, reason, involvedObject, source: { component: 'kubelet' } };
  return dark.api.post(`${shop}/events`, { ...event, ...times });
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [
      { name: 'dark', controllers: false, intercept: true },
      { name: 'lit', controllers: false },
    ],
  });
  dark = fleet.member('dark');
  await fleet.member('lit').createPods({ namespace: 'shop', count: 1 });
  await dark.createPods({ namespace: 'shop', count: 40, labels: { tier: 'front' } });
  await dark.createPods({ namespace: 'shop-2', count: 2, app: 'db', status: 'Pending' });
  await dark.api.delete(`${shop}/pods/web-7`);
  const lastState = { terminated: { exitCode: 1, finishedAt: new Date().toISOString() } };
  const containerStatuses = [
    { name: 'web', image: 'web', imageID: '', ready: true, restartCount: 3, lastState },
  ];
  await dark.api.patch(`${shop}/pods/web-1/status`, { status: { containerStatuses } });
  const pulling = { name: 'db', image: 'db', imageID: '', ready: false, restartCount: 0 };
  await dark.api.patch('/api/v1/namespaces/shop-2/pods/db-1/status', {
    status: { containerStatuses: [{ ...pulling, state: { waiting: { reason: 'ImagePullBackOff' } } }] },
  });
  await dark.api.post('/api/v1/nodes', { metadata: { name: 'a' }, spec: { unschedulable: true } });
  await dark.api.post('/api/v1/nodes', { metadata: { name: 'b' } });
  await dark.api.post(`${shop}/services`, { metadata: { name: 'web' }, spec: { clusterIP: 'None' } });
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } };
  await dark.api.post('/apis/batch/v1/namespaces/shop/jobs', { metadata: { name: 'a' }, spec: { template } });
  await createEvent('pulled', 'Normal', 'Pulled');
  await createEvent('backoff', 'Warning', 'Back,Off');
  await dark.api.patch(`${shop}/pods/web-2`, { metadata: { labels: { tier: 'back' } } });
  await waitFor(() => getJson(['pods', '-A', '-l', 'tier=back', '--cached']), {
    until: ({ code, items }) => code === 0 && items.length === 1,
  });
});
afterAll(() => fleet?.stop());

test('--cached asks no member, and exits 0 while all are followed', async () => {
  const from = dark.interceptor.requests.length;
  const { code, items, coverage } = await getJson(['pods', '-n', 'shop', '--cached']);
  expect([code, items.length]).toEqual([0, 40]);
  expect(coverage).toMatchObject({ state: 'stale', reason: 'Cached', items: 39 });
  expect(dark.interceptor.requests.slice(from).filter(({ pathname }) => pathname === `${shop}/pods`)).toEqual(
    [],
  );
});

test('a list that is cut halfway is replaced whole, and a refusal is not', async () => {
  const isQuery = (url: URL) => url.pathname === `${shop}/pods`;
  dark.interceptor.handler = ({ url, forward, forwardAndCut }) =>
    isQuery(url) ? forwardAndCut() : forward();
  const cut = await getJson(['svc,pods', '-n', 'shop', '--clusters', 'dark']);
  expect([cut.code, cut.items.length]).toEqual([3, 40]);
  expect(cut.coverage).toMatchObject({ state: 'stale', reason: 'APIError', items: 40 });

  dark.interceptor.handler = ({ url, forward, fail }) => (isQuery(url) ? fail(403, 'Forbidden') : forward());
  const refused = await getJson(['pods', '-n', 'shop']);
  expect(refused.coverage).toMatchObject({ state: 'missing', reason: 'Forbidden', items: 0 });
  await dark.heal();
});

describe('changes', () => {
  const web = (env: object[]) => {
    const template = {
      metadata: { labels: { app: 'teller' } },
      spec: { containers: [{ name: 'teller', image: 'bank/teller:v41', env }] },
    };
    const spec = { selector: { matchLabels: { app: 'teller' } }, template };
    return JSON.stringify({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'teller' }, spec });
  };
  const inBank = async (member: Member, line: string, stdin?: string) =>
    outputOf(await member.kubectl([...line.split(' '), '-n', 'bank'], { stdin }), line);

  beforeAll(async () => {
    for (const member of fleet.members.values())
      await member.api.post('/api/v1/namespaces', { metadata: { name: 'bank' } });
    await waitFor(() => fleet.fed(['changes', '--since', '1ms']), { until: ({ code }) => code === 0 });
    changedFrom = new Date().toISOString();
  });

  test("kubectl's writes are shown in order, with their fields and managers", async () => {
    const all = [...fleet.members.values()];
    const level = [{ name: 'LEVEL', value: 'info' }];
    await Promise.all(all.map((member) => inBank(member, 'apply -f -', web(level))));
    await Promise.all(all.map((member) => inBank(member, 'set image deploy/teller teller=bank/teller:v42')));
    await inBank(dark, 'scale deploy/teller --replicas 3');
    await dark.api.patch('/apis/apps/v1/namespaces/bank/deployments/teller/status', {
      status: { replicas: 3 },
    });
    await inBank(dark, 'label deploy/teller tier=gold');
    await inBank(dark, 'label deploy/teller tier-');
    await inBank(dark, 'apply -f -', web([]));
    await inBank(dark, 'delete deploy/teller');

    const { stdout, stderr } = await waitFor(() => changes('-n bank'), {
      until: ({ code, stdout: rows }) => code === 0 && /dark,lit .*kubectl-set.*deleted/s.test(rows),
    });
    expect(
      readTables(stdout).map((row) =>
        row
          .slice(1)
          .map(([, cell]) => cell)
          .join(' | '),
      ),
    ).toEqual([
      'dark,lit | deployment/teller | created | kubectl-client-side-apply | ',
      'dark,lit | deployment/teller | modified | kubectl-set | image: v41 → v42',
      'dark | deployment/teller | modified | kubectl | replicas: 1 → 3',
      'dark | deployment/teller | modified | kubectl-label | labels.tier: <none> → gold',
      'dark | deployment/teller | modified | <unknown> | labels.tier: gold → <none>',
      'dark | deployment/teller | modified | kubectl-client-side-apply | env: [{"name":"LEVEL","value":"info"}] → <none>, image: v42 → v41',
      'dark | deployment/teller | deleted | <unknown> | ',
    ]);
    expect(stderr).toContain('left out 1 change of status alone');

    const { items, coverage } = JSON.parse((await changes('deploy -l tier=gold -o json')).stdout);
    expect(items.map(({ fields }) => fields)).toEqual([
      [{ path: '.metadata.labels.tier', to: 'gold' }],
      [{ path: '.metadata.labels.tier', from: 'gold' }],
    ]);
    expect(coverage.complete).toBe(true);
  });

  test.concurrent.for<[string, number, string]>([
    ['pods -n shop', 0, 'No changes to pods in namespace "shop" of 2 clusters'],
    ['jobs -n bank', 0, 'No changes'],
    ['pod/web-3', 0, 'No changes'],
    ['-n bnak', 3, 'which may not exist'],
    ['deploy/telelr', 3, 'knows of no deployments.apps named "telelr"'],
    ['events', 3, 'only those with type=Warning'],
    ['pods --since 1h', 3, '(NotJoined)'],
    ['pods --since 48h', 3, '--history'],
    ['configmaps', 1, 'init --remember'],
    ['--contexts dark', 2, 'only a hub keeps history'],
  ])('changes %s exits %i', async ([line, code, words]) => {
    expect(await changes(line)).toMatchObject({ code, stderr: expect.stringContaining(words) });
  });
});

describe('with the tunnel down', () => {
  beforeAll(async () => {
    dark.relays.tunnel.refuse();
    brokenAt = Date.now();
    await fleet.waitForState('dark', 'TunnelDown');
  });

  test.concurrent.for([
    'pods -A',
    'pods -n shop',
    'pods web-1 web-10 -n shop',
    'pods -A -l tier!=front',
    'pods -A --field-selector status.phase=Pending,metadata.name!=db-0',
    'pods -A --field-selector spec.nodeName==node-1,spec.hostNetwork=false,spec.restartPolicy=Always',
    'pods -A --field-selector status.podIP=10.244.0.3,status.nominatedNodeName=,spec.serviceAccountName=',
    'pods -A --field-selector spec.schedulerName=default-scheduler,metadata.namespace=shop-2',
    'nodes --field-selector spec.unschedulable=false',
    'ns --field-selector status.phase=Active',
    'svc -A --field-selector spec.clusterIP=None,spec.type=ClusterIP',
    'jobs -A --field-selector status.successful=0',
    'events -A --field-selector type=Warning,reason=Back\\,Off,source=kubelet,involvedObject.name=web-0',
  ])('get %s gives what the member would', async (line) => {
    const args = line.split(' ');
    const [remembered, real] = await Promise.all([
      getJson([...args, '--clusters', 'dark']),
      dark.kubectl(['get', ...args, '-o', 'json']).then((result) => JSON.parse(outputOf(result, line))),
    ]);
    expect(remembered.code).toBe(3);
    expect(real.items).not.toEqual([]);
    const annotations = {
      'kubectl-fed.dev/cluster': 'dark',
      'kubectl-fed.dev/stale-as-of': remembered.coverage.asOf,
    };
    expect(remembered.items).toEqual(
      real.items.map((item) => ({ ...item, metadata: { ...item.metadata, annotations } })),
    );
    expect(Date.parse(remembered.coverage.asOf)).toBeLessThanOrEqual(brokenAt);
  });

  test.concurrent.for([
    ['events -A', 'type=Warning'],
    ['configmaps -A', 'does not remember configmaps'],
    ['pods,configmaps -A', 'does not remember configmaps'],
    ['pods -A --field-selector spec.host=node-1', 'cannot select'],
    ['pods -A --show-managed-fields', 'managed fields'],
    ['pods -A --max-stale 1ms', '--max-stale'],
    ['pods -A --max-stale 0', 'tunnel'],
  ])('get %s has it missing, not wrong', async ([line, why]) => {
    const { code, coverage } = await getJson(line!.split(' '));
    expect(code).toBe(3);
    expect(coverage).toMatchObject({
      state: 'missing',
      reason: 'TunnelDown',
      message: expect.stringContaining(why!),
    });
  });

  test('stale rows are marked, and their ages go on running', async () => {
    const args = ['get', 'pod', 'web-1', '-n', 'shop'];
    const secondsIn = (text: string) =>
      [...text.matchAll(/\b(\d+)s\b/g)].map(([, seconds]) => Number(seconds));
    const before = secondsIn((await dark.kubectl(args)).stdout);
    const { code, stdout } = await fleet.fed(args);
    const after = secondsIn((await dark.kubectl(args)).stdout);
    const row = Object.fromEntries(readTables(stdout)[0]!);
    expect([code, row.CLUSTER, row.STALE]).toEqual([3, 'dark', expect.stringMatching(/\d+s/)]);
    const [restarted, age] = secondsIn(stdout);
    for (const [index, seconds] of [restarted, age].entries()) {
      expect(seconds).toBeGreaterThanOrEqual(before[index]!);
      expect(seconds).toBeLessThanOrEqual(after[index]!);
    }
  });

  test('formats without a mark leave stale rows out unless asked, and --cached is partial', async () => {
    const args = ['get', 'pods', 'web-0', '-n', 'shop', '-o', 'name'];
    const [plain, asked, cached] = await Promise.all([
      fleet.fed(args),
      fleet.fed([...args, '--max-stale', '1h']),
      getJson(['pods', '-A', '--cached']),
    ]);
    expect([plain.code, asked.code, cached.code]).toEqual([3, 3, 3]);
    expect([plain, asked].map(({ stdout }) => stdout.trim().split('\n').length)).toEqual([1, 2]);
    expect(cached.coverage).toMatchObject({ state: 'stale', reason: 'TunnelDown' });
  });

  test("a user's rights apply to remembered rows", async () => {
    await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'shop-2' } });
    const grant = await fleet.fed(['grant', '--user', 'alice', '-n', 'shop-2']);
    outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin: grant.stdout }), 'apply');
    const user = 'alice';
    expect(namesOf((await getJson(['pods', '-n', 'shop-2'], { user })).items)).toEqual([
      'shop-2/db-0',
      'shop-2/db-1',
    ]);
    const { items, coverage } = await getJson(['pods', '-n', 'shop', '--clusters', 'dark'], { user });
    expect([items, coverage.state, coverage.reason]).toEqual([[], 'missing', 'Forbidden']);

    const [own, other, nodes] = await Promise.all(
      ['-n shop-2', '-n bank', 'nodes -n shop-2'].map((line) => changes(line, { user })),
    );
    expect(own).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(/dark +cluster +unseen .*TunnelDown/),
    });
    for (const refused of [other, nodes]) expect(refused).toMatchObject({ code: 1, stdout: '' });
  });

  test('the rows survive kill -9 of the only hub, and its first answers have them', async () => {
    const args = ['po', '-A', '--clusters', 'dark'];
    const before = await getJson(args);
    const stored = await fleet.controlPlane.api.get(`${memberClustersPath}/dark`);
    const folder = join(fleet.hub.dataDir, clusterIdOf(stored));
    const isNew = (name: string) => statSync(join(folder, name)).mtimeMs >= brokenAt;
    await waitFor(() => readdirSync(folder).some(isNew));
    await fleet.hub.restart('SIGKILL');
    await waitFor(() => fleet.controlPlane.api.get(queryPath));
    const [after, described, problems, merged] = await Promise.all([
      getJson(args),
      fleet.fed(['describe', 'pod', 'web-1@dark', '-n', 'shop']),
      fleet.fed(['problems', '-A', '--older-than', '0', '--clusters', 'dark']),
      fleet.kubectl(['get', '--raw', `${queryPath}/fleets/all/proxy${shop}/pods`]),
    ]);
    expect([after.code, after.items.length, after.items]).toEqual([3, 41, before.items]);
    expect(after.coverage.ageSeconds).toBeGreaterThanOrEqual(before.coverage.ageSeconds);
    expect(described.stdout).toMatch(/Restart Count: +3/);
    expect(problems.stdout).toContain('ImagePullBackOff');
    expect(merged.stdout).toContain('web-39@dark');
  });
});

test('what changed during the outage is caught up on, without a new list', async () => {
  const from = dark.interceptor.requests.length;
  await dark.api.delete('/api/v1/namespaces/shop-2/pods/db-0');
  await dark.createPods({ namespace: 'shop-2', count: 1, app: 'cache' });
  await dark.heal();
  const { items } = await waitFor(() => getJson(['pods', '-n', 'shop-2', '--cached']), {
    until: ({ code }) => code === 0,
  });
  expect(namesOf(items)).toEqual(['shop-2/cache-0', 'shop-2/db-1']);

  const { code, stdout } = await changes('pods -n shop-2 --clusters dark');
  expect(code).toBe(3);
  expect(stdout).toMatch(/dark +cluster +unseen /);
  expect(stdout).toMatch(/dark +cluster +TunnelDown /);
  expect(stdout).toMatch(/^between \S+ and \S+ +dark +pod\/db-0 +deleted/m);
  expect(stdout).toMatch(/^between \S+ and \S+ +dark +pod\/cache-0 +created/m);
  const ofPods = dark.interceptor.requests.slice(from).filter(({ pathname }) => pathname === '/api/v1/pods');
  // The others look up the member's version.
  const whole = ofPods.filter(({ searchParams }) => !searchParams.has('fieldSelector'));
  expect(new Set(whole.map(({ searchParams }) => searchParams.get('watch')))).toEqual(new Set(['true']));
});

test('what does not fit in --cache-size is no longer followed, and its stored rows say so', async () => {
  const cachedPods = () => getJson(['pods', '-A', '--cached']);
  outputOf(await fleet.fed(['init', '--remember', 'pods', '--cache-size', '100']), 'init');
  const { coverage } = await waitFor(cachedPods, {
    until: (answer) => answer.coverage.message?.includes('--cache-size'),
  });
  expect(coverage).toMatchObject({ state: 'stale', reason: 'NotRemembered', items: 41 });
  outputOf(await fleet.fed(['init', '--cache-size', '1Mi']), 'init');
  await waitFor(cachedPods, { until: ({ code }) => code === 0 });
});

test('a cluster that was unjoined leaves no rows to its name', async () => {
  await dark.agent.stop();
  outputOf(await fleet.fed(['unjoin', 'dark', '--yes']), 'unjoin');
  outputOf(await dark.join(), 'join');
  await fleet.waitForState('dark', 'Pending');
  const { coverage } = await getJson(['pods', '-A', '--cached']);
  expect(coverage).toMatchObject({ state: 'missing', reason: 'Pending', items: 0 });
});
