import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import pLimit from 'p-limit';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { maxOpenedBytes } from '../../agent/hub/apiserver/merged/pages.ts';
import { maxStreamsPerUser } from '../../agent/hub/apiserver/query/quotas.ts';
import { maxPreAuthConnections } from '../../agent/hub/links/pre-auth-limiter.ts';
import { pluginPath, queryPath } from '../../shared/api/endpoints.ts';
import { decodeRecords } from '../../shared/base/byte-streams.ts';
import { Scope } from '../../shared/base/runtime.ts';
import { collectAnswer } from '../../shared/fleet/answer.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import { maxSelectorLength } from '../../shared/kube/selectors.ts';
import type { Member } from '../harness/create-member.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Exchange } from '../harness/start-interceptor.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;
let member: Member;
let client: ApiClient;

const isList = ({ pathname }: URL) => pathname.endsWith('/configmaps');
/** Text that compression cannot shrink below `bytes`. */
const noise = (bytes: number) => randomBytes(bytes).toString('base64');

/** Stands in for the member's lists of ConfigMaps, which etcd could not hold or fill in time. */
function stubLists(answer: (exchange: Exchange, page: number) => unknown): void {
  member.interceptor.handler = (exchange) =>
    isList(exchange.url)
      ? answer(exchange, Number(exchange.url.searchParams.get('continue')))
      : exchange.forward();
}

function pageOf(page: number, isLast: boolean, value: string): string {
  const item = `{"metadata": {"name": "map-${page}"}, "data": {"value": "${value}"}}`;
  return `{"metadata": {"continue": "${isLast ? '' : page + 1}"}, "items": [${item}]}`;
}

/** The plugin's request, for a client that behaves as the plugin does not. */
function openList(signal?: AbortSignal, labelSelector?: string) {
  const targets = [{ resource: 'configmaps', names: [] }];
  const query = JSON.stringify({ targets, labelSelector, table: false, detail: 'full', timeoutMs: 600_000 });
  return client.request({ path: `${pluginPath}/list`, query: { query }, signal });
}

beforeAll(async () => {
  fleet = await startFleet({
    members: [{ name: 'big', controllers: false, intercept: true }],
    controlPlane: { controllers: false },
    hub: { flags: ['--remember=none'], env: { NODE_OPTIONS: '--max-old-space-size=160' } },
  });
  member = fleet.member('big');
  const { url, authority, tokens } = fleet.controlPlane;
  const credentials = { ca: authority.cert, headers: { authorization: `Bearer ${tokens.admin}` } };
  client = new ApiClient({ server: new URL(url), credentials: async () => credentials });
  fleet.sandbox.defer(() => client.close());
});
afterEach(() => fleet.heal());
afterAll(() => fleet?.stop());

test('one client stops reading an endless list', async () => {
  const value = noise(1 << 20);
  let [pages, isLast] = [0, false];
  stubLists(({ response }, page) => {
    pages++;
    response.end(pageOf(page, isLast, value));
  });
  const { body } = await openList();
  // What the sockets on the way can hold; the hub's own share is one window.
  const maxPages = 96;
  for (let before = -1; pages === 0 || pages !== before;) {
    before = pages;
    expect(await fleet.fed(['get', 'namespaces'])).toMatchObject({ code: 0, stderr: '' });
    expect(pages).toBeLessThan(maxPages);
  }
  isLast = true;
  const { clusters } = await collectAnswer(decodeRecords(body));
  expect(clusters[0]!.coverage).toMatchObject({ state: 'fresh', items: pages });
});

test('1,000 gets are aborted at random points', async () => {
  const points = fc.constantFrom('on its way', 'before the head', 'within a page', 'on page two');
  const plans = fc.sample(fc.tuple(points, fc.nat(20)), { seed: 1, numRuns: 1000 });
  const controllers = plans.map(() => new AbortController());
  let reached = 0;
  // No list ever ends, so only the abort can close it.
  stubLists(({ url, response }, page) => {
    const index = Number(url.searchParams.get('labelSelector'));
    const [point] = plans[index]!;
    if (point === 'on page two' && page === 0) return response.end(pageOf(0, false, ''));
    reached++;
    if (point === 'within a page') response.write('{"items": [', () => controllers[index]!.abort());
    else controllers[index]!.abort();
  });
  await pLimit(25).map(plans, async ([point, delayMs], index) => {
    const controller = controllers[index]!;
    if (point === 'on its way') void sleep(delayMs).then(() => controller.abort());
    await expect(
      openList(controller.signal, `${index}`).then(({ body }) => text(body)),
    ).rejects.toBeInstanceOf(Error);
    expect(controller.signal.aborted).toBe(true);
  });
  expect(reached).toBeGreaterThanOrEqual(plans.filter(([point]) => point !== 'on its way').length);
  await waitFor(() => [...member.interceptor.open].filter(isList).length, {
    until: (open) => open === 0,
    timeoutMs: 5000,
  });
  expect(await fleet.fed(['get', 'namespaces'])).toMatchObject({ code: 0, stderr: '' });
});

test('one answer is more than 512 MiB of JSON', async () => {
  const [pages, value] = [130, 'x'.repeat(4 << 20)];
  let asked = 0;
  stubLists(({ response }, page) => {
    asked++;
    response.end(pageOf(page, page === pages - 1, value));
  });
  const before = await fleet.waitForState('big', 'Ready');
  const env = { NODE_OPTIONS: '--max-old-space-size=256' };
  const child = fleet.spawnFed(['get', 'configmaps', '-o', 'json'], { env });
  let [bytes, tail] = [0, Buffer.alloc(0)];
  child.stdout!.on('data', (chunk: Buffer) => {
    bytes += chunk.length;
    tail = Buffer.concat([tail, chunk.subarray(-1000)]).subarray(-1000);
  });
  const [[code], stderr] = await Promise.all([once(child, 'close'), text(child.stderr!)]);
  expect([code, stderr]).toEqual([0, '']);
  expect(bytes).toBeGreaterThan(pages * value.length);
  expect(tail.toString()).toContain(`"items": ${pages}`);
  // A tunnel that had been given up would have restarted the list.
  expect(asked).toBe(pages);
  expect(await fleet.clusterState('big')).toMatchObject({ state: 'Ready', since: before.since });
});

test('requests and pages past their limits are refused by name, and the hub goes on', async () => {
  const ask = async (request) => {
    const { status, body } = await client.request({ ...request, signal: AbortSignal.timeout(20_000) });
    return `${status} ${await text(body)}`;
  };
  const [own, all] = ['clusters/big', 'fleets/all'].map((context) => `${queryPath}/${context}/proxy`);
  const long = 'a'.repeat(maxSelectorLength + 1);
  for (const context of [own, all]) {
    for (const name of ['labelSelector', 'fieldSelector'])
      expect(await ask({ path: `${context}/api/v1/pods`, query: { [name]: long } })).toMatch(
        /^400.*limit of 32768/,
      );
  }
  const half = long.slice(1).replaceAll('a', '=');
  expect(
    await ask({ path: `${own}/api/v1/pods`, query: { labelSelector: half, fieldSelector: half } }),
  ).toMatch(/^413.*limit of 128 KiB/);
  const review = `${own}/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`;
  expect(await ask({ method: 'POST', path: review, body: long.repeat(2) })).toMatch(/^413.*limit of 64 KiB/);
  stubLists(({ response }) => response.end(pageOf(0, true, 'x'.repeat(maxOpenedBytes))));
  expect(await ask({ path: `${all}/api/v1/configmaps` })).toMatch(/^503.*TooLarge.*limit of 32 MiB/);

  const clusters = Array(5001)
    .fill('big')
    .map((name, index) => name + index);
  const { code, stderr } = await fleet.fed(['get', 'namespaces', '--clusters', clusters.join()]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('limit of 5000')]);
  expect(await fleet.fed(['get', 'namespaces'])).toMatchObject({ code: 0, stderr: '' });
});

test("one user's streams to a cluster are at their limit: another user still reads it", async () => {
  stubLists(({ response }) => response.flushHeaders());
  const scope = new Scope(fleet.sandbox.signal);
  onTestFinished(() => scope.abort());
  const path = `${queryPath}/clusters/big/proxy/api/v1/configmaps`;
  const watch = async () =>
    (await client.request({ path, query: { watch: true }, signal: scope.signal })).status;
  expect(new Set(await pLimit(16).map(Array(maxStreamsPerUser).fill(0), watch))).toEqual(new Set([200]));
  expect(await watch()).toBe(429);
  const [own, other] = await Promise.all([
    fleet.fed(['get', 'namespaces']),
    fleet.fed(['get', 'namespaces', '--as=another', '--as-group=system:masters']),
  ]);
  expect(own).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`limit of ${maxStreamsPerUser} streams`),
  });
  expect(other).toMatchObject({ code: 0, stderr: '' });
  scope.abort();
  await waitFor(async () => (await fleet.fed(['get', 'namespaces'])).code === 0);
});

test('unauthenticated clients fill the agent listener: the cluster stays Ready, and can dial anew', async () => {
  const before = await fleet.waitForState('big', 'Ready');
  const scope = new Scope(fleet.sandbox.signal);
  onTestFinished(() => scope.abort());
  const sockets = [];
  // They come until the hub says that it is full, since a slow machine gives the first ones time to expire.
  await waitFor(
    async () => {
      await pLimit(100).map(Array(500).fill(0), async () => {
        const socket = connect({ host: '127.0.0.1', port: fleet.hub.agentPort, signal: scope.signal });
        sockets.push(socket.on('error', () => {}).resume());
        await once(socket, 'connect');
      });
      return fleet.hub.logs().includes(`at the limit of ${maxPreAuthConnections}`);
    },
    { intervalMs: 1 },
  );
  expect(await fleet.fed(['diagnose', 'big'])).toMatchObject({ code: 0 });
  expect(sockets.filter(({ destroyed }) => !destroyed).length).toBeLessThanOrEqual(maxPreAuthConnections);
  scope.abort();
  expect(await fleet.clusterState('big')).toMatchObject({ state: 'Ready', since: before.since });
});

test('of two agents, the one that carries a list is black-holed', async () => {
  await member.startAgent();
  await waitFor(async () => (await fleet.clusterState('big'))?.nodes.length === 2);
  const before = member.agents.map(({ relays }) => relays.tunnel.bytes.up);
  const value = noise(1 << 20);
  const asked: number[] = [];
  stubLists(({ response }, page) => {
    if (asked.push(page) === 2) {
      const carrier = member.agents.find(({ relays }, at) => relays.tunnel.bytes.up - before[at]! > 100_000);
      for (const relay of Object.values(carrier!.relays)) relay.blackHole();
    }
    response.end(pageOf(page, page === 1, value));
  });
  const { code, stdout } = await fleet.fed(['get', 'configmaps', '-o', 'json']);
  const { items, coverage } = JSON.parse(stdout);
  expect([code, coverage.complete]).toEqual([0, true]);
  expect(items.map(({ metadata }) => metadata.name)).toEqual(['map-0', 'map-1']);
  expect(asked).toEqual([0, 1, 0, 1]);
});
