import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { Client } from 'undici';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { pluginPath } from '../../shared/api/endpoints.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Exchange } from '../harness/start-interceptor.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';
import { startWatch } from './support/start-watch.ts';

let fleet: Fleet;
let steady: Member;
/** Its faults are set by namespace, so that cases run side by side. */
let shaky: Member;
const faults = new Map<string, (exchange: Exchange) => unknown>();
const openWatches = new Map<ServerResponse, string>();

const maps = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
const isWatch = (url: URL) => url.searchParams.has('watch');
let writes = 0;
const create = (member: Member, namespace: string, name: string) =>
  member.api.post(maps(namespace), { metadata: { name } });
const change = (member: Member, namespace: string, name: string) =>
  member.api.patch(`${maps(namespace)}/${name}`, { data: { n: `${++writes}` } });
const remove = (member: Member, namespace: string, name: string) =>
  member.api.delete(`${maps(namespace)}/${name}`);

async function fill(namespace: string, ...names: string[]) {
  for (const member of [steady, shaky]) {
    await member.api.post('/api/v1/namespaces', { metadata: { name: namespace } });
    for (const name of names) await create(member, namespace, name);
  }
}

function route(exchange: Exchange) {
  const { url, response } = exchange;
  const namespace = url.pathname.split('/')[4] ?? '';
  if (isWatch(url))
    openWatches.set(
      response.once('close', () => openWatches.delete(response)),
      namespace,
    );
  const fault = faults.get(namespace);
  return fault ? fault(exchange) : exchange.forward();
}

const watchesIn = (namespace: string) =>
  [...openWatches].filter(([, own]) => own === namespace).map(([response]) => response);

function breakWith(namespace: string, fault: (exchange: Exchange) => unknown) {
  faults.set(namespace, fault);
  for (const response of watchesIn(namespace)) response.destroy();
}

beforeAll(async () => {
  const common = { controllers: false, joinFlags: ['--interval', '1s'] };
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [
      { ...common, name: 'steady', labels: { tier: 'a' } },
      { ...common, name: 'shaky', intercept: true },
    ],
  });
  [steady, shaky] = [fleet.member('steady'), fleet.member('shaky')];
  shaky.interceptor.handler = route;
});
afterAll(() => fleet?.stop());

describe.concurrent('side by side', () => {
  test('a member that hangs at the start delays nobody, and a silent watch is renewed', async () => {
    await fill('silent', 'a');
    faults.set('silent', () => {});
    using watch = startWatch(fleet, 'watch cm -n silent -o json --timeout 3s');
    await watch.reaches('steady', 'fresh');
    await watch.reaches('shaky', 'missing');
    expect(watch.lines.findIndex((line) => line.includes('"shaky"'))).toBe(2);

    faults.set('silent', ({ url, response, forward }) => {
      if (!isWatch(url)) return forward();
      faults.delete('silent');
      response.flushHeaders();
    });
    await watch.reaches('shaky', 'fresh');
    await create(shaky, 'silent', 'b');
    await watch.reaches('shaky', 'ADDED b');
    expect(watch.story('shaky')).toEqual(['missing', 'ADDED a', 'fresh', 'ADDED b']);
    expect(watch.story('steady')).toEqual(['ADDED a', 'fresh']);
  });

  const gone = { type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old' } };
  test.for([
    ['status', ({ fail }: Exchange) => fail(410, 'Expired')],
    ['event', ({ response }: Exchange) => response.end(`${JSON.stringify(gone)}\n`)],
  ] as const)(
    'after an outage and a 410 %s come exactly the real differences',
    async ([namespace, expire]) => {
      await fill(namespace, 'changed', 'deleted', 'kept', 'reborn');
      using watch = startWatch(fleet, `get cm -n ${namespace} -o json --watch-only`);
      await watch.reaches('shaky', 'fresh');
      breakWith(namespace, ({ fail }) => fail(503, 'ServiceUnavailable'));
      await watch.reaches('shaky', 'stale');
      for (const name of ['added', 'brief']) await create(shaky, namespace, name);
      for (const name of ['brief', 'deleted', 'reborn']) await remove(shaky, namespace, name);
      await create(shaky, namespace, 'reborn');
      await change(shaky, namespace, 'changed');
      faults.set(namespace, (exchange) => {
        if (!isWatch(exchange.url)) return exchange.forward();
        faults.delete(namespace);
        expire(exchange);
      });
      await watch.reaches('shaky', 'fresh');
      expect(watch.story('shaky').join()).toBe(
        'fresh,stale,DELETED deleted,DELETED reborn,ADDED added,MODIFIED changed,ADDED reborn,fresh',
      );
      expect(watch.events('shaky')[2].object).toMatchObject({ kind: 'ConfigMap' });
    },
  );

  test('a member that ends every watch at once is stale, and then resumes with every change', async () => {
    await fill('ends');
    using watch = startWatch(fleet, 'watch cm -n ends -o json');
    await watch.reaches('shaky', 'fresh');
    let ended = 0;
    breakWith('ends', ({ url, response, forward }) => (isWatch(url) ? (ended++, response.end()) : forward()));
    await watch.reaches('shaky', 'stale');
    expect(ended).toBeLessThan(10);
    await create(shaky, 'ends', 'brief');
    await remove(shaky, 'ends', 'brief');
    faults.delete('ends');
    await watch.reaches('shaky', 'fresh');
    expect(watch.story('shaky').join()).toBe('fresh,stale,ADDED brief,DELETED brief,fresh');
  });

  test('after a restore, when versions go backwards, the true state returns', async () => {
    await fill('restored', 'old');
    const metadata = { resourceVersion: '999999999' };
    const future = { metadata, items: [{ metadata: { ...metadata, name: 'lost', uid: 'u' } }] };
    faults.set('restored', ({ response }) => {
      faults.delete('restored');
      response.end(JSON.stringify(future));
    });
    using watch = startWatch(fleet, 'watch cm -n restored -o json');
    await watch.reaches('shaky', 'ADDED old');
    expect(watch.story('shaky').join()).toBe('ADDED lost,fresh,DELETED lost,ADDED old');
  });

  test('a table of one name follows contexts, and a closed pipe ends it', async () => {
    await fill('direct', 'a', 'other');
    using watch = startWatch(
      fleet,
      'get cm a -w -n direct --contexts steady,shaky,nope --output-watch-events',
    );
    await watch.until('the rows', () => watch.lines.length === 3);
    for (const name of ['other', 'a']) await change(steady, 'direct', name);
    await watch.until('the change', () => watch.lines.length === 4);
    expect(watch.lines[0]).toBe('EVENT      CLUSTER   NAME   DATA   AGE');
    expect(watch.lines[3]).toMatch(/^MODIFIED {3}steady {4}a {6}1 {6}\d+s$/);
    expect(watch.stderr()).toMatch(/^warning: nope is missing .*\n$/);
    watch.child.stdout!.destroy();
    await change(steady, 'direct', 'a');
    // The context `nope` is still missing.
    expect(await watch.exited).toBe(3);
  });

  test('a cluster enters and leaves with its labels, and nothing is deleted', async () => {
    await fill('labels', 'a');
    using watch = startWatch(fleet, 'watch cm -n labels -o json --cluster-selector tier=a');
    await watch.reaches('steady', 'fresh');
    const label = async (text: string) =>
      outputOf(await fleet.kubectl(['label', 'membercluster', 'shaky', text]), 'label');
    await label('tier=a');
    await watch.reaches('shaky', 'fresh');
    await label('tier-');
    await watch.reaches('shaky', 'removed');
    expect(watch.story('shaky')).toEqual(['ADDED a', 'fresh', 'removed']);
    await waitFor(() => watchesIn('labels').length === 0);
  });

  test('a watch that cannot work ends', async () => {
    for (const [args, code, text] of [
      ['podz', 1, 'is not served in any cluster'],
      ['pods --field-selector no=such', 2, 'every cluster refused'],
      ['pods --clusters x*', 2, 'matches no cluster'],
    ] as const) {
      expect(await fleet.fed(['watch', ...args.split(' ')])).toMatchObject({
        code,
        stdout: '',
        stderr: expect.stringContaining(text),
      });
    }
  });
});

// The first is mostly waiting, and the second would starve the short timeouts above.
describe.concurrent('connections that end', () => {
  test('a watch outlives a dead connection to the control plane, within its rights, until its login is revoked', async () => {
    await fill('blind');
    const { controlPlane } = fleet;
    const accounts = '/api/v1/namespaces/default/serviceaccounts';
    await controlPlane.api.post(accounts, { metadata: { name: 'ci' } });
    const grant = await fleet.fed(
      'grant --user system:serviceaccount:default:ci --clusters steady'.split(' '),
    );
    outputOf(await fleet.kubectl(['apply', '-f-'], { stdin: outputOf(grant, 'grant') }), 'apply');
    const { status } = await controlPlane.api.post(`${accounts}/ci/token`, { spec: {} });
    const relay = await fleet.startRelay(controlPlane.port);
    const context = { ...controlPlane.contextOf('admin'), server: relay.url, user: { token: status.token } };
    const env = { KUBECONFIG: writeKubeconfig(fleet.sandbox, 'ci.kubeconfig', [context]) };
    using watch = startWatch(fleet, 'watch cm -n blind -o json --request-timeout 6s', { env });
    await watch.reaches('steady', 'fresh');
    relay.blackHoleOpen();
    await create(steady, 'blind', 'a');

    await watch.until('the catch-up', () => watch.story('steady').length === 4);
    await controlPlane.api.delete(`${accounts}/ci`);
    expect(watch.story('steady')).toEqual(['fresh', 'stale', 'ADDED a', 'fresh']);
    expect(watch.story('shaky')).toEqual([]);
    // A login is checked when a stream opens, and the API server remembers a good token for ten seconds.
    await waitFor(() => (relay.cut(), watch.child.exitCode !== null), { intervalMs: 1000 });
    expect(await watch.exited).toBe(1);
    expect(watch.stderr()).toMatch(/left out 1 cluster[^]*lost the hub[^]*refused the login/);
  });

  test('a thousand watches that are aborted at any point leave none open on the member', async () => {
    await fill('aborted', 'a');
    const { controlPlane } = fleet;
    const empty = JSON.stringify({ metadata: { resourceVersion: '1' }, items: [] });
    const opened: string[] = [];
    faults.set('aborted', ({ url, response }) => {
      if (!isWatch(url)) return response.end(empty);
      opened.push(url.searchParams.get('fieldSelector')!);
      return response.flushHeaders();
    });
    /** Asks for twenty watches, and hangs up when 0 to 19 of them have reached the member. */
    async function abort(stream: number) {
      const targets = [
        { resource: 'cm', names: Array.from({ length: 20 }, (_, index) => `s${stream}-${index}`) },
      ];
      const asked = { targets, namespace: 'aborted', table: false, detail: 'metadata', timeoutMs: 10_000 };
      const query = { query: JSON.stringify(asked), selection: '{"include":["shaky"]}' };
      const client = new Client(controlPlane.url, { connect: { ca: controlPlane.authority.cert } });
      const headers = { authorization: `Bearer ${controlPlane.tokens.admin}` };
      const { body } = await client.request({ method: 'GET', path: `${pluginPath}/watch`, query, headers });
      body.on('error', () => {});
      const reached = () => opened.filter((selector) => selector.includes(`=s${stream}-`)).length;
      await waitFor(() => reached() >= stream % 20, { intervalMs: 5 });
      await client.destroy();
    }
    for (let stream = 0; stream < 50; stream += 2) await Promise.all([abort(stream), abort(stream + 1)]);
    await waitFor(() => watchesIn('aborted').length === 0, { timeoutMs: 4000 });
    expect(opened.length).toBeGreaterThan(300);
  });
});

test('after random writes under random faults, the stream replays to what each member lists', async () => {
  const seed = Number(process.env.WATCH_SEED ?? 4);
  const dice = fc.sample(fc.noBias(fc.nat(9999)), { seed, numRuns: 5000 });
  const pick = <T>(choices: T[]) => choices[dice.pop()! % choices.length]!;
  await fill('model', 'a', 'b');
  using watch = startWatch(fleet, 'watch cm -n model -o json');
  for (const { name } of [steady, shaky]) await watch.reaches(name, 'fresh');

  const kinds: (() => Promise<void> | void)[] = [
    () => pick([steady, shaky]).relays[pick(['tunnel', 'api'] as const)].cut(),
    () => pick([steady, shaky]).relays[pick(['tunnel', 'api'] as const)].blackHole(),
    () => breakWith('model', ({ url, fail, forward }) => (isWatch(url) ? fail(410, 'Expired') : forward())),
    () => pick([steady, shaky]).agent.restart('SIGKILL'),
    () => fleet.hub.restart(pick(['SIGTERM', 'SIGKILL'] as const)),
    () => fleet.hub.relays.api.cut(),
  ];
  const troubles = [...kinds, ...kinds.slice(0, 4)];
  while (troubles.length > 0) {
    const trouble = troubles.splice(troubles.indexOf(pick(troubles)), 1)[0]!();
    for (let step = 0; step < 20; step++) {
      const [member, name] = [pick([steady, shaky]), pick('abcdefgh'.split(''))];
      const { status } = await member.api.request('GET', `${maps('model')}/${name}`);
      await (status === 404 ? create : pick([change, change, remove]))(member, 'model', name);
      // Spreads the writes over the fault. Nothing is awaited by it.
      await sleep(20);
    }
    await trouble;
    if (pick([true, false])) await fleet.heal();
    shaky.interceptor.handler = route;
  }
  faults.delete('model');
  await fleet.heal();

  for (const member of [steady, shaky]) await create(member, 'model', 'last');
  for (const member of [steady, shaky]) {
    const story = () => watch.story(member.name);
    await watch.until(
      `${member.name} to heal`,
      () => story().includes('ADDED last') && story().findLast((step) => !step.includes(' ')) === 'fresh',
    );
    const replayed = new Map<string, { uid: string; resourceVersion: string }>();
    for (const { type, object } of watch.events(member.name).filter((event) => event.object)) {
      const { name, uid, resourceVersion } = object.metadata;
      const before = replayed.get(name);
      expect(before?.uid).toBe(type === 'ADDED' ? undefined : uid);
      expect(Number(resourceVersion)).toBeGreaterThanOrEqual(
        Number(before?.resourceVersion ?? 0) + Number(type === 'MODIFIED'),
      );
      if (type === 'DELETED') replayed.delete(name);
      else replayed.set(name, { uid, resourceVersion });
    }
    const { items } = await member.api.get(maps('model'));
    expect(replayed).toEqual(
      new Map(items.map(({ metadata: { name, uid, resourceVersion } }) => [name, { uid, resourceVersion }])),
    );
  }

  outputOf(await fleet.fed(['unjoin', 'shaky', '--yes']), 'unjoin');
  await watch.reaches('shaky', 'removed');
});
