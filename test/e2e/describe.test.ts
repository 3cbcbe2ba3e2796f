import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { get } from 'node:https';
import { dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clusterProxyPath } from '../../shared/api/endpoints.ts';
import { formatAge } from '../../shared/base/duration.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { appsPath, workload } from './support/placements.ts';
import { startWatch } from './support/start-watch.ts';

let fleet: Fleet;
/** The member that goes dark. The test still reaches its API server, to compare. */
let dark: Member;
let lit: Member;
/** A moment at which `dark` was down, and had changed unseen. */
let duringOutage: string;

const shop = '/api/v1/namespaces/shop';
const fed = (line: string, options?: CommandOptions) => fleet.fed(line.split(' '), options);
const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();
const micro = (time: string) => time.replace('Z', '000Z');
const headings = (stdout: string) => stdout.match(/^(=== .*|Name: .*)/gm)?.map((line) => line.split(/ +/)[1]);
const reasons = (stdout: string) => JSON.parse(stdout).items.map(({ reason }) => reason);

async function createEvent(member: Member, type: string, reason: string, fields: object) {
  const { uid } = (await member.api.get(`${shop}/pods/web-0`)).metadata;
  const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace: 'shop', name: 'web-0', uid };
  const reporter = { action: 'Run', reportingComponent: 'kubelet', reportingInstance: 'node' };
  const event = { metadata: { name: reason.toLowerCase() }, type, reason, involvedObject, ...reporter };
  await member.api.post(`${shop}/events`, { ...event, ...fields });
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [
      { name: 'dark', controllers: false, intercept: true },
      { name: 'lit', controllers: false },
    ],
  });
  [dark, lit] = [fleet.member('dark'), fleet.member('lit')];
  await Promise.all([dark, lit].map((member) => member.createPods({ namespace: 'shop', count: 2 })));
  await lit.createPods({ namespace: 'shop-2', count: 1 });
  await dark.api.post(appsPath('shop'), { ...workload(1), metadata: { name: 'web' } });
  // The API server sometimes records an event of its own about a new cluster IP.
  const spec = { clusterIP: 'None', ports: [{ port: 80 }] };
  await dark.api.post(`${shop}/services`, { metadata: { name: 'web' }, spec });
  await dark.api.post('/api/v1/nodes', { metadata: { name: 'a' } });
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  const grant = outputOf(await fed('grant --user alice -n shop --clusters dark'), 'grant');
  outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin: grant }), 'apply');

  const series = { count: 5, lastObservedTime: micro(daysAgo(20)) };
  const service = { apiVersion: 'v1', kind: 'Service', namespace: 'shop', name: 'web-0' };
  await createEvent(lit, 'Normal', 'Scheduled', { eventTime: micro(daysAgo(10)) });
  await createEvent(lit, 'Warning', 'Unhealthy', { eventTime: micro(daysAgo(50)), series });
  await createEvent(lit, 'Normal', 'Synced', { lastTimestamp: daysAgo(45), involvedObject: service });
  await createEvent(dark, 'Normal', 'Pulled', { firstTimestamp: daysAgo(40) });
  const times = { firstTimestamp: daysAgo(55), lastTimestamp: daysAgo(30) };
  await createEvent(dark, 'Warning', 'BackOff', { ...times, count: 3, message: 'a\u009b2J\u202eb' });
  await waitFor(async () => {
    const kinds = await fed('get pods,deploy,svc,nodes,ns -n shop --cached --clusters dark');
    const events = await fed('get events -n shop --field-selector type=Warning --cached --clusters dark');
    return ['web-1', 'apps/web', 'service/web', 'node/a', 'BackOff'].every((name) =>
      (kinds.stdout + events.stdout).includes(name),
    );
  });
});
afterAll(() => fleet?.stop());

describe.concurrent('with every cluster up', () => {
  test("describe prints kubectl's own text under each cluster's name, with or without the hub", async () => {
    const line = 'describe pod web-1 -n shop';
    const own = await Promise.all([dark, lit].map((member) => member.kubectl(line.split(' '))));
    const stdout = `=== dark ===\n${own[0]!.stdout}\n=== lit ===\n${own[1]!.stdout}`;
    expect(await fed(line)).toEqual({ code: 0, stdout, stderr: '' });
    expect(await fed(`${line} --contexts dark,lit`)).toEqual({ code: 0, stdout, stderr: '' });
  });

  test.for([
    ['pod web@lit -n shop', 0, ['lit', 'web-0', 'web-1']],
    ['pods -l app=web -A --clusters lit', 0, ['lit', 'web-0', 'web-0', 'web-1']],
    ['pod/web-0@lit svc/web@dark -n shop', 0, ['dark', 'web', 'lit', 'web-0']],
    ['pod absent -n shop', 1, undefined],
    ['pods -n shpo', 1, undefined],
    ['pod web-0 -A', 2, undefined],
  ] as const)('describe %s', async ([args, expectedCode, expected]) => {
    const { code, stdout } = await fed(`describe ${args} --show-events=false`);
    expect([code, headings(stdout)]).toEqual([expectedCode, expected]);
    expect(stdout).not.toContain('Events:');
  });

  test("kubectl gets the user's login and impersonation, and leaves no trace of them", async () => {
    const { sandbox, binaries } = fleet;
    const log = sandbox.path('spy/arguments');
    const spy = sandbox.write(
      'spy/kubectl',
      `#!/bin/sh\necho "$@" >> ${log}\nexec ${binaries.kubectl} "$@"\n`,
    );
    chmodSync(spy, 0o700);
    const TMPDIR = dirname(sandbox.path('private/file'));
    const HOME = dirname(sandbox.path('home/file'));
    const env = { PATH: `${dirname(spy)}:${sandbox.env.PATH}`, TMPDIR, HOME };
    const { code, stdout } = await fed('describe pod web-0 -n shop --as alice', { env });
    expect([code, headings(stdout)]).toEqual([0, ['dark', 'web-0']]);
    expect(readFileSync(log, 'utf8')).toMatch(
      /^describe -f - -v=6( --(kubeconfig|cache-dir|show-events)=\S+)+\n$/,
    );
    expect([readdirSync(TMPDIR), existsSync(`${HOME}/.kube`)]).toEqual([[], false]);
  });

  test('without kubectl on the PATH, describe says so', async () => {
    const env = { KUBECONFIG: fleet.kubeconfig, PATH: '/nowhere' };
    const args = [fleet.sandbox.path('bin/kubectl-fed'), 'describe', 'pods', '-A'];
    const { code, stderr } = await fleet.sandbox.run(process.execPath, args, { env });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: describe needs kubectl, .*PATH\n$/)]);
  });

  test.for(['now', 'last-known'])('the path of %s only reads, and only with rights', async (moment) => {
    const base = `${clusterProxyPath('dark')}/fed/v1/at/${moment}`;
    const { api } = fleet.controlPlane;
    const pod = `${shop}/pods/web-0`;
    expect((await api.get(base + pod)).metadata.name).toBe('web-0');
    const refused = [
      ...['POST', 'PUT', 'PATCH', 'DELETE'].map((method) => [method, pod]),
      ...['/exec', '/proxy/', '/log', '?watch=true'].map((rest) => ['GET', pod + rest]),
      ['GET', `${shop}/pods?watch=1`],
      ['GET', '/api/v1/watch/pods'],
    ];
    for (const [method, path] of refused)
      expect((await api.request(method!, base + path)).status, `${method} ${path}`).toBe(405);
    const { url, tokens, authority } = fleet.controlPlane;
    const headers = { authorization: `Bearer ${tokens.admin}`, connection: 'Upgrade', upgrade: 'SPDY/3.1' };
    const [upgrade] = await once(get(url + base + pod, { headers, ca: authority.cert }), 'response');
    expect(upgrade.resume().statusCode).toBe(405);
    const asAlice = (path: string) => fleet.kubectl(['get', '--raw', base + path], { user: 'alice' });
    expect((await asAlice(pod)).code).toBe(0);
    expect((await asAlice('/api/v1/nodes')).stderr).toContain('Forbidden');
    expect((await asAlice(shop)).code).toBe(0);
    for (const outside of ['nodes', 'nodes/a', 'namespaces', 'namespaces/default'])
      expect(await asAlice(`${shop}/${outside}`)).toMatchObject({ code: 1, stdout: '' });
  });

  test('events are one timeline, whichever time each of them has', async () => {
    const { code, stdout } = await fed('events -n shop');
    expect([code, ...stdout.split('\n').map((line) => line.replaceAll(/ {3,}/g, '|'))]).toEqual([
      0,
      'CLUSTER|LAST SEEN|TYPE|REASON|OBJECT|MESSAGE',
      'lit|45d|Normal|Synced|Service/web-0',
      'dark|40d|Normal|Pulled|Pod/web-0',
      'dark|30d (x3 over 55d)|Warning|BackOff|Pod/web-0|a\\u009b2J\\u202eb',
      'lit|20d (x5 over 50d)|Warning|Unhealthy|Pod/web-0',
      'lit|10d|Normal|Scheduled|Pod/web-0',
      '',
    ]);
  });

  test.for([
    ['-A --for po/web-0 --contexts dark,lit', 0, ['Pulled', 'BackOff', 'Unhealthy', 'Scheduled']],
    ['-n shop --for svc/web-0@lit', 0, ['Synced']],
    ['-A --types warning --since 600h', 0, ['Unhealthy']],
    ['-n shop --for pod/wbe-0', 1, []],
    ['-n shpo', 1, []],
  ] as const)('events %s', async ([args, expectedCode, expected]) => {
    const { code, stdout } = await fed(`events ${args} -o json`);
    expect([code, reasons(stdout)]).toEqual([expectedCode, expected]);
  });
});

test('a cluster that fails while it is described does not pass for fresh', async () => {
  const isEvents = (url: URL) => url.search.includes('involvedObject');
  const line = 'describe pod web-0 -n shop -o json';
  async function run(args = '') {
    const { code, stdout } = await fed(line + args);
    const { descriptions, coverage } = JSON.parse(stdout);
    return {
      code,
      state: coverage.clusters[0].state,
      ...descriptions.find(({ cluster }) => cluster === 'dark'),
    };
  }
  dark.interceptor.handler = ({ url, forward, fail }) => (isEvents(url) ? fail(500, 'Failed') : forward());
  expect(await run()).toMatchObject({ code: 3, state: 'stale', text: expect.stringContaining('BackOff') });
  dark.interceptor.handler = ({ url, forward, forwardAndCut }) =>
    isEvents(url) ? forwardAndCut() : forward();
  expect(await run(' --max-stale 0')).toEqual({ code: 3, state: 'missing' });
  dark.interceptor.handler = ({ url, forward, fail }) => (isEvents(url) ? fail(403, 'Forbidden') : forward());
  const forbidden = await run();
  expect(forbidden).toMatchObject({ code: 3, unread: [{ resource: 'events', reason: 'Forbidden' }] });
  expect(forbidden.text).not.toMatch(/Events: +<none>/);
});

test('an interrupted describe leaves no copy of the login', async () => {
  dark.interceptor.handler = ({ url, forward }) => url.search.includes('involvedObject') || forward();
  const TMPDIR = dirname(fleet.sandbox.path('interrupted/file'));
  const child = fleet.spawnFed('describe pod web-0@dark -n shop'.split(' '), { env: { TMPDIR } });
  await waitFor(() => [...dark.interceptor.open].some(({ search }) => search.includes('involvedObject')));
  expect(readdirSync(TMPDIR)).toHaveLength(1);
  child.kill('SIGINT');
  expect([(await once(child, 'exit'))[1], readdirSync(TMPDIR)]).toEqual(['SIGINT', []]);
  dark.interceptor.handler = undefined;
});

describe('with one tunnel down', () => {
  beforeAll(async () => {
    dark.relays.tunnel.refuse();
    await fleet.waitForState('dark', 'TunnelDown');
    const metadata = { annotations: { changed: 'unseen' } };
    for (const path of [`${shop}/pods/web-0`, `${appsPath('shop')}/web`])
      await dark.api.patch(path, { metadata });
    duringOutage = new Date().toISOString();
  });

  test.concurrent('describe shows what is remembered, its age, and what is not', async () => {
    const objects = 'pod/web-0 pod/web-1 deploy/web svc/web node/a ns/shop';
    const { code, stdout, stderr } = await fed(`describe ${objects} -n shop --clusters dark`);
    expect([code, headings(stdout)]).toEqual([3, ['dark', 'web-0', 'web-1', 'web', 'web', 'a', 'shop']]);
    expect(stdout).toMatch(/^=== dark ===\n! STALE \(TunnelDown\): last-known .* \d+s old, as of 20/);
    expect(stdout).toMatch(/^! only Warning events are remembered/m);
    expect(stdout).toMatch(/^! not remembered, .*replicasets\.apps, endpointslices.*resourcequotas/m);
    expect(stdout).toMatch(/Warning +BackOff .* a\\u009b2J\\u202eb/);
    expect(stdout).toMatch(/^Endpoints: +<not remembered>$/m);
    expect(stdout).not.toMatch(
      /Pulled|(Events|ReplicaSets?|Endpoints): +<none>|No resource quota|No LimitRange/,
    );
    expect(stderr).toMatch(/dark \(\d+s old\) is stale \(TunnelDown\)/);
  });

  test.concurrent.for([
    ['pod web-0 -n shop --max-stale 0', ['lit', 'web-0']],
    ['configmap absent -n shop', undefined],
  ] as const)('describe %s has the cluster missing', async ([args, expected]) => {
    const { code, stdout, stderr } = await fed(`describe ${args}`);
    expect([code, headings(stdout)]).toEqual([3, expected]);
    expect(stderr).toContain('dark is missing (TunnelDown)');
  });

  test.concurrent(
    'events has its Warning events as stale, and says that the others are left out',
    async () => {
      const { code, stdout, stderr } = await fed('events -n shop --for pod/web-0');
      expect([code, stdout.match(/^dark .*/gm)]).toEqual([3, [expect.stringMatching(/BackOff .* \d+s$/)]]);
      expect(stderr).toMatch(/dark .* is stale \(TunnelDown\): .*only its Warning events are remembered/);
      const normal = await fed('events -n shop --types Normal');
      expect([normal.code, normal.stderr]).toEqual([3, expect.stringContaining('dark is missing')]);
    },
  );

  test('events -w goes on from the timeline, and adds what a cluster held back', async () => {
    using watch = startWatch(fleet, 'events -n shop --for pod/web-0 -w -o json');
    await watch.reaches('dark', 'missing');
    await watch.reaches('lit', 'fresh');
    await lit.api.delete(`${shop}/events/scheduled`);
    await createEvent(lit, 'Normal', 'Started', {});
    await dark.heal();
    await watch.reaches('lit', 'ADDED started');
    await watch.reaches('dark', 'fresh');
    expect(watch.story('lit')).toEqual(['ADDED unhealthy', 'ADDED scheduled', 'fresh', 'ADDED started']);
    expect(watch.story('dark')).toEqual(['ADDED backoff', 'missing', 'ADDED pulled', 'fresh']);
    await watch.until('a note', () => watch.stderr().includes('dark is in sync'));
  });
});

describe('asking about the past', () => {
  let before: string;
  const rowsOf = (stdout: string) =>
    stdout
      .trimEnd()
      .split('\n')
      .map((line) => line.split(/ +/));
  const remembers = (args: string, wanted: RegExp) =>
    waitFor(() => fed(`get ${args} -n shop --cached`), {
      until: ({ code, stdout }) => code === 0 && wanted.test(stdout),
    });
  const warnings = 'events --field-selector type=Warning';

  beforeAll(async () => {
    await Promise.all([remembers('pods,deploy -o yaml', /unseen[^]*unseen/), remembers(warnings, /BackOff/)]);
    before = new Date().toISOString();
    await createEvent(dark, 'Warning', 'Evicted', {});
    await lit.api.delete(`${shop}/pods/web-1?gracePeriodSeconds=0`);
    for (const { api } of [dark, lit])
      await api.patch(`${shop}/pods/web-0`, { metadata: { labels: { track: 'canary' } } });
    await Promise.all([remembers('pods -l track', /dark[^]*lit/), remembers(warnings, /Evicted/)]);
  });

  test('get has the rows of that moment, and asks no member', async () => {
    const from = dark.interceptor.requests.length;
    const { code, stdout, stderr } = await fed(`get pods -n shop -l !track --at ${before}`);
    const time = before.replace(/\.\d+/, '');
    expect([code, rowsOf(stdout).map((row) => [row[0], row[1], row.at(-1)].join(' '))]).toEqual([
      0,
      [
        'CLUSTER NAME AS-OF',
        ...['dark web-0', 'dark web-1', 'lit web-0', 'lit web-1'].map((row) => `${row} ${time}`),
      ],
    ]);
    expect(stderr).toContain(time);
    expect(dark.interceptor.requests.slice(from).map(({ pathname }) => pathname)).not.toContain(
      `${shop}/pods`,
    );
  });

  test.concurrent('ages are as they were, and a moment in an outage is stale', async () => {
    const { code, stdout } = await fed(`get pod web-0 -n shop --at ${duringOutage} -o json`);
    const { items, coverage } = JSON.parse(stdout);
    expect([code, coverage.clusters]).toMatchObject([
      3,
      [
        { state: 'stale', reason: 'TunnelDown', at: duringOutage },
        { state: 'stale', reason: 'Past', asOf: duringOutage },
      ],
    ]);
    const ageMs = Date.parse(duringOutage) - Date.parse(items[1].metadata.creationTimestamp);
    const table = await fed(`get pod web-0@lit -n shop --at ${duringOutage}`);
    expect(rowsOf(table.stdout)[1]!.at(-2)).toBe(formatAge(ageMs));
  });

  test.concurrent('describe has the object and the events of that moment, and the hub logs it', async () => {
    const { code, stdout } = await fed(`describe pod web-0 -n shop --at ${before}`, { user: 'alice' });
    expect([code, headings(stdout)]).toEqual([3, ['dark', 'web-0']]);
    expect(stdout).toMatch(/^! PAST: [^]*only Warning events[^]*Warning +BackOff/m);
    expect(stdout).not.toMatch(/canary|Evicted|STALE/);
    const marks = ['"audit":"history"', '"user":"alice"', '"resource":"events"', `"at":"${before}"`];
    const isIt = (line: string) => marks.every((mark) => line.includes(mark));
    await waitFor(() => fleet.hub.logs().split('\n').some(isIt));
  });

  test.concurrent('diff --since shows one change for both clusters', async () => {
    const { code, stdout } = await fed(`diff pod/web-0 -n shop --since ${before} -o json`);
    const field = {
      path: '.metadata.labels.track',
      before: { placeholder: 'unset' },
      after: { value: 'canary' },
    };
    expect([code, JSON.parse(stdout).changes]).toEqual([
      4,
      [{ type: 'modified', clusters: ['dark', 'lit'], stale: [], fields: [field] }],
    ]);
  });

  test.concurrent.for([
    ['diff pod/web-1 --since BEFORE', 4, 'was deleted in 1 cluster'],
    ['diff deploy/web --since BEFORE', 0, 'is the same now'],
    ['diff deploy/web --since OUTAGE', 3, 'is stale (TunnelDown)'],
    ['diff deploy/web --at BEFORE', 4, 'is absent from 1 cluster'],
    ['get pod web-1@lit --at 1ms', 1, 'was not found'],
    ['get configmaps --at BEFORE', 1, 'does not remember configmaps'],
    ['get pods --at 1h', 1, 'NotJoined'],
    ['get pods --at 2999-01-01T00:00:00Z', 2, 'is in the future'],
  ] as const)('%s exits %i', async ([line, expected, said]) => {
    const { code, stderr } = await fed(
      `${line.replace('BEFORE', before).replace('OUTAGE', duringOutage)} -n shop`,
    );
    expect([code, stderr]).toEqual([expected, expect.stringContaining(said)]);
  });
});
