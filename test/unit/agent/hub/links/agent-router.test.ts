import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createAuthority, issueCertificate } from '../../../../../agent/hub/controllers/x509.ts';
import { AgentRouter } from '../../../../../agent/hub/links/agent-router.ts';
import { PeerLink } from '../../../../../agent/hub/peers/peer-link.ts';
import { listen } from '../../../../../shared/base/listen.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const host = '127.0.0.1';
const authority = await createAuthority();
const serving = await issueCertificate(authority, [host]);

/** A replica that passes every request on to an owner, which echoes it once `answer` is called. */
async function startRelay() {
  const [clock, life] = [new ManualClock(), new AbortController()];
  onTestFinished(() => life.abort());
  const seen = { connections: 0, atRelay: 0 };
  let answer: () => void;
  const mayAnswer = new Promise<void>((resolve) => (answer = resolve));
  const owner = createTlsServer(serving, (asked, response) => {
    void Promise.all([text(asked), mayAnswer]).then(([body]) => response.end(body));
  }).on('connection', () => seen.connections++);
  await listen(owner, { host, port: 0 }, life.signal);

  const replica = { name: 'owner', address: `${host}:${owner.address().port}` };
  const link = new PeerLink(replica, () => ({ ca: authority.cert }), clock, life.signal);
  const membership = {
    replicas: [{}, replica],
    self: { instanceId: 'relay' },
    owns: () => false,
    ranking: () => [replica],
  };
  const registry = { withLeaving: { has: () => true } };
  const router = new AgentRouter({ membership, linkTo: () => link }, registry, {
    clock,
    signal: life.signal,
  });
  const relay = createServer((asked, response) => {
    seen.atRelay++;
    router.forward(asked, response).catch(() => response.destroy());
  });
  await listen(relay, { host, port: 0 }, life.signal);

  const begin = (length: number) =>
    request({
      host,
      port: relay.address().port,
      method: 'POST',
      agent: new Agent({ keepAlive: true }),
      headers: { 'content-length': length },
    });
  const post = async (body: string) => text((await once(begin(body.length).end(body), 'response'))[0]);
  return { seen, answer: answer!, begin, post, relay };
}

test('heartbeats that wait for a slow owner share a few connections', async () => {
  const { seen, answer, post } = await startRelay();
  const bodies = Array.from({ length: 100 }, (_, index) => `beat ${index}`);
  const replies = Promise.all(bodies.map(post));
  await vi.waitUntil(() => seen.atRelay === bodies.length, 30_000);
  answer();
  expect(await replies).toEqual(bodies);
  expect(seen.connections).toBeLessThanOrEqual(32);
});

test('senders that stop within their bodies hold up no other request, short or long', async () => {
  const { seen, answer, begin, post } = await startRelay();
  answer();
  for (let count = 0; count < 50; count++) {
    const slow = begin(100).on('error', () => {});
    slow.write('{');
    onTestFinished(() => void slow.destroy());
  }
  await vi.waitUntil(() => seen.atRelay === 50, 30_000);
  for (const body of ['beat', 'findings'.repeat(10_000)]) expect(await post(body)).toBe(body);
});

test('a relay that will close the connection says so, whatever the owner has answered', async () => {
  const { answer, begin, relay } = await startRelay();
  answer();
  const connection = async () => (await once(begin(4).end('beat'), 'response'))[0].headers.connection;
  expect(await connection()).toBe('keep-alive');
  relay.prependListener('request', (_, response) => (response.shouldKeepAlive = false));
  expect(await connection()).toBe('close');
});

/** An owner whose agents need this long to return, with tunnels that pass through the replica `relay`. */
function startOwner(returnMs: number) {
  const clock = new ManualClock();
  const membership = { replicas: [{ instanceId: 'relay', draining: false }], changes: new Notifier() };
  const router = new AgentRouter({ membership }, { returnMs }, { clock });
  const drainedAt: number[] = [];
  const open = (via?: string) => {
    const tunnel = { closed: new AbortController().signal, drain: () => drainedAt.push(clock.now()) };
    router.watchRoute({ headers: { 'fed-via': via } }, tunnel);
  };
  const stopRelay = () => {
    membership.replicas[0].draining = true;
    membership.changes.notify();
  };
  return { clock, drainedAt, open, stopRelay };
}

test.each([
  [100, 50, 150],
  [8000, 4000, 12_000],
  [90_000, 8000, 25_000],
])(
  'tunnels through a stopping replica move one by one, if a return takes %d ms',
  async (returnMs, from, to) => {
    const { clock, drainedAt, open, stopRelay } = startOwner(returnMs);
    for (const via of [undefined, 'another', ...Array(100).fill('relay')]) open(via);
    stopRelay();
    await clock.advance(60_000);
    expect(drainedAt).toHaveLength(100);
    const [first, last] = [Math.min(...drainedAt), Math.max(...drainedAt)];
    expect(first).toBeGreaterThanOrEqual(from);
    expect(last).toBeLessThanOrEqual(to);
    expect(last - first).toBeGreaterThan((to - from) / 2);
  },
);

test('a tunnel that opens through a replica that is already stopping moves at once', () => {
  const { drainedAt, open, stopRelay } = startOwner(8000);
  stopRelay();
  open('relay');
  expect(drainedAt).toEqual([0]);
});
