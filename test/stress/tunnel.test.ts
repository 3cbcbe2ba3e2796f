import { randomBytes } from 'node:crypto';
import { getEventListeners, once } from 'node:events';
import { createServer as createHttpsServer } from 'node:https';
import { createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { pino } from 'pino';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { KnownCatalogue } from '../../agent/hub/links/known-catalogue.ts';
import { TunnelMember } from '../../agent/hub/links/tunnel-member.ts';
import { MemberApi } from '../../agent/member/local/member-api.ts';
import { answerProbe, serveStream } from '../../agent/member/serve/requests.ts';
import { FedError } from '../../shared/base/errors.ts';
import { systemClock } from '../../shared/base/runtime.ts';
import { collectAnswer } from '../../shared/fleet/answer.ts';
import { readFleet } from '../../shared/fleet/read-fleet.ts';
import { Observer } from '../../shared/member/observer.ts';
import { unpackPage } from '../../shared/member/page.ts';
import { encodeFrame, initialWindow, maxDataBytes, maxFrameBytes } from '../../shared/tunnel/frame.ts';
import type { Stream } from '../../shared/tunnel/stream.ts';
import { packCatalogue } from '../../shared/tunnel/messages.ts';
import { maxStreams, type Tunnel } from '../../shared/tunnel/tunnel.ts';
import { startTunnelLab, type TunnelLab } from '../e2e/support/start-tunnel-lab.ts';
import { waitFor } from '../harness/wait-for.ts';
import { ManualClock } from '../unit/support/manual-clock.ts';
import { assembleReplica, ControlPlane } from '../unit/support/hub-lab.ts';

let lab: TunnelLab;
beforeEach(async () => void (lab = await startTunnelLab()));
afterEach(() => lab.sandbox.stop());

const payload = randomBytes(1 << 20);
const closed = async ({ closed: signal }: Tunnel) => signal.aborted || once(signal, 'abort');
const download = (hub: Tunnel, bytes: number) => buffer(hub.open(bytes, lab.sandbox.signal));

/** An agent that answers the request `n` with `n` bytes. */
function sender() {
  const writing = new Set<Stream>();
  async function send(bytes: unknown, stream: Stream) {
    writing.add(stream);
    await stream.write(payload.subarray(0, Number(bytes))).then(
      () => stream.end(),
      (error) => stream.reset(error),
    );
    writing.delete(stream);
  }
  return { writing, onStream: (bytes: unknown, stream: Stream) => void send(bytes, stream) };
}

test('1,000 tunnels are cut at random points of a transfer', async () => {
  const { writing, onStream } = sender();
  const size = initialWindow + 2 * maxDataBytes;
  const timerCount = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const timersBefore = timerCount();
  for (const cutAt of fc.sample(fc.noBias(fc.integer({ min: 1, max: size })), { seed: 1, numRuns: 1000 })) {
    const { hub, agent } = await lab.connect({ onStream });
    lab.relay.cutAfter(cutAt);
    await expect(download(hub, size)).rejects.toMatchObject({ code: 'TunnelDown' });
    await closed(agent);
    expect([hub.streamCount, agent.streamCount]).toEqual([0, 0]);
  }
  await waitFor(() => writing.size + lab.sockets.size + lab.relay.open === 0, { timeoutMs: 5000 });
  expect(getEventListeners(lab.sandbox.signal, 'abort')).toEqual([]);
  // The test runner has a few of its own.
  expect(timerCount()).toBeLessThan(timersBefore + 5);
});

test('a stream that nobody reads holds up no other', async () => {
  const { writing, onStream } = sender();
  const { hub } = await lab.connect({ onStream });
  const unread = hub.open(payload.length, lab.sandbox.signal);
  expect((await download(hub, payload.length)).equals(payload)).toBe(true);
  expect(writing.size).toBe(1);
  expect(lab.relay.bytes.up).toBeLessThan(payload.length + 1.5 * initialWindow);
  expect((await buffer(unread)).equals(payload)).toBe(true);
});

test('a full tunnel refuses a read, and still takes a probe', async () => {
  const { hub } = await lab.connect({ ...sender(), onProbe: async () => 'alive' });
  const { signal } = lab.sandbox;
  const streams = Array.from({ length: maxStreams }, () => hub.open(1, signal));
  expect(() => hub.open(1, signal)).toThrow(expect.objectContaining({ code: 'Throttled' }));
  expect(await hub.probe(60_000)).toBe('alive');
  for (const stream of streams) stream[Symbol.dispose]();
  expect(await download(hub, 1)).toHaveLength(1);
});

describe('a bad frame', () => {
  const open = encodeFrame({ type: 'open', stream: 1, value: 0 });
  // Its answer waits for credit, so the stream is not over when our end arrives.
  const openLong = encodeFrame({ type: 'open', stream: 1, value: 2 * initialWindow });
  const data = encodeFrame({ type: 'data', stream: 1, bytes: Buffer.alloc(maxDataBytes) });

  test.each([
    ['is oversized', [Buffer.alloc(maxFrameBytes + 1)]],
    ['is empty', [Buffer.alloc(0)]],
    ['has an unknown type', [Buffer.from([99, 0, 0, 0, 1])]],
    ['has broken JSON', [Buffer.concat([open, Buffer.from('}')])]],
    ['opens a stream twice', [open, open]],
    ['is beyond its credit', [open, ...Array(initialWindow / maxDataBytes + 1).fill(data)]],
    ['follows the end', [openLong, encodeFrame({ type: 'end', stream: 1 }), data]],
  ])('%s, and closes only its own tunnel', async (_, messages) => {
    const bystander = await lab.connect(sender());
    const { hub, agent, websocket } = await lab.connect(sender());
    for (const message of messages) websocket.send(message);
    await Promise.all([closed(agent), closed(hub)]);
    expect(agent.closed.reason).toMatchObject({ code: 'ProtocolError' });
    expect(await download(bystander.hub, 10)).toHaveLength(10);
  });

  test('is for an unknown stream, and is ignored', async () => {
    const { hub, agent } = await lab.connect(sender());
    for (const tunnel of [hub, agent]) {
      tunnel.send({ type: 'data', stream: 9, bytes: Buffer.alloc(1) });
      tunnel.send({ type: 'credit', stream: 9, amount: 1 });
      tunnel.send({ type: 'end', stream: 9 });
      tunnel.send({ type: 'reset', stream: 9, value: { code: 'Cancelled', message: '' } });
    }
    expect(await download(hub, 10)).toHaveLength(10);
  });
});

describe.each(['stalls', 'drips a byte a second'])('a dial %s', (how) => {
  /** Each starts a server that calls `stuck` once the dial waits for it, and has the start of an answer. */
  type Stuck = (socket: Socket, answer: string) => void;
  const tcp = (answer: string) => (stuck: Stuck) =>
    createServer((socket) => socket.once('data', () => stuck(socket, answer)));
  const stages = {
    'CONNECT request': tcp('HTTP/1.1 200 OK'),
    'TLS handshake': tcp('\x16\x03\x03\x10\0\x02\0\x0f\0'),
    'websocket upgrade': (stuck: Stuck) =>
      createHttpsServer(lab.tls, ({ socket }) => stuck(socket, 'HTTP/1.1 101 Switching')),
    hello(stuck: Stuck) {
      const server = createHttpsServer(lab.tls);
      new WebSocketServer({ server }).on('connection', (websocket, { socket }) =>
        websocket.once('message', () => stuck(socket, '\x82\x40\0\0\0\0\0{"a"')),
      );
      return server;
    },
  };

  test.each(Object.entries(stages))('at the %s', async (stage, startServer) => {
    const clock = new ManualClock();
    let stuck: Parameters<Stuck> | undefined;
    const port = await lab.listen(startServer((...args) => (stuck = args)));
    const proxyUrl = stage === 'CONNECT request' ? new URL(`http://me:secret@127.0.0.1:${port}`) : undefined;
    let outcome: unknown;
    lab.dialPort(port, { clock }, proxyUrl).then(
      (tunnel) => (outcome = tunnel),
      (error) => (outcome = error),
    );
    const [socket, answer] = (await waitFor(() => stuck, { intervalMs: 5 }))!;
    for (let second = 0; second < lab.timers.dialTimeoutMs / 1000; second++) {
      expect(outcome).toBeUndefined();
      if (how !== 'stalls') await new Promise((sent) => socket.write(answer[second]!, 'latin1', sent));
      await clock.advance(1000);
    }
    expect(outcome).toMatchObject({
      code: 'Timeout',
      message: expect.stringMatching(`^no answer to the .*${stage} [a-z ]+ 127.0.0.1:${port} in 8s$`),
    });
    await waitFor(() => lab.sockets.size + clock.pending === 0, { intervalMs: 5, timeoutMs: 5000 });
  });
});

test('a member with 2,000 CRDs sends a large list over 256 kbit/s', async () => {
  const resources = Array.from({ length: 2000 }, (_, index) => ({
    resource: `kind${index}s`,
    singularResource: `kind${index}`,
    scope: 'Cluster',
    responseKind: { kind: `Kind${index}` },
  }));
  const groups = [{ metadata: { name: 'example.com' }, versions: [{ version: 'v1', resources }] }];
  // Longer on this link than a tunnel may be silent, a probe may wait, or the query may make no progress.
  const value = payload.toString('base64', 0, 256 << 10);
  const answers = {
    '/api': { kind: 'APIGroupDiscoveryList', items: [] },
    '/apis': { kind: 'APIGroupDiscoveryList', items: groups },
    '/api/v1/namespaces/kube-system': { metadata: { uid: 'uid' } },
    '/apis/example.com/v1/kind7s': { items: [{ metadata: { name: 'large' }, value }] },
  };
  const port = await lab.listen(
    createHttpsServer(lab.tls, ({ url }, response) =>
      response.end(JSON.stringify(answers[url!.split('?')[0]!])),
    ),
  );
  const [clock, { timers }, { signal }] = [systemClock, lab, lab.sandbox];
  const credentials = async () => ({ ca: lab.ca, headers: {} });
  const api = new MemberApi({ server: new URL(`https://127.0.0.1:${port}`), credentials }, { clock, signal });
  const observer = new Observer([{ api: api.watches, path: '/leases' }], { clock, pollMs: 2000, signal });
  const { hub, agent } = await lab.connect({
    onProbe: () => answerProbe({ api, clock, timers }),
    onStream: (request, stream) => void serveStream({ api, clock, timers, observer }, request, stream),
  });
  const controlPlane = new ControlPlane();
  controlPlane.save('memberclusters', { metadata: { name: 'ship' }, spec: {} });
  const replica = assembleReplica('hub', controlPlane.client(), {
    clock,
    log: pino({ enabled: false }),
    signal,
  });
  await replica.join();
  const { health: cluster, catalogue } = replica.entry('ship');
  // The query must read the catalogue itself, so the hub is kept from reading it early.
  catalogue.update(await packCatalogue({ resources: [], failedGroups: [] }));
  lab.sandbox.defer(() => cluster.links.close(new FedError('Cancelled', 'the test is over')));
  lab.sandbox.defer(() => api[Symbol.asyncDispose]());
  const link = cluster.links.of({ agent: 'one', node: 'node-1', intervalMs: timers.intervalMs });
  link.attach(hub);
  link.heartbeat({});
  await cluster.changes.until(() => !cluster.outage, signal);
  const probes = new Set([cluster.links.agents[0]?.signals.probe?.ok]);
  cluster.changes.listen(() => probes.add(cluster.links.agents[0]?.signals.probe?.ok), signal);

  lab.relay.throttle(256_000);
  const { clusters } = await collectAnswer(
    readFleet({
      members: [
        { member: new TunnelMember(cluster, new KnownCatalogue(() => {}), replica.host), exact: true },
      ],
      query: { targets: [{ resource: 'kind7', names: [] }], table: false, detail: 'full', timeoutMs: 5000 },
      authorizer: { allows: async () => true, refusal: () => '' },
      clock,
      signal,
    }),
  );
  expect(clusters[0]!.coverage).toEqual({ name: 'ship', state: 'fresh', items: 1, asOf: expect.any(String) });
  expect(unpackPage(clusters[0]!.parts[0]!.pages[0]!).rows[0]!.object).toMatchObject({ value });
  expect([hub.closed.aborted, agent.closed.aborted, [...probes]]).toEqual([false, false, [true]]);
});
