/** Real agents' and a real hub's ends of a rotation. Only the two API servers and the network between are in memory. */
import type { KeyObject } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { begin } from '../../../../../agent/hub/controllers/rotation.ts';
import { createAuthority } from '../../../../../agent/hub/controllers/x509.ts';
import { Enrolments } from '../../../../../agent/hub/links/enrolments.ts';
import { askedPerSecond, oldKeyGraceMs, Rotations } from '../../../../../agent/hub/links/rotations.ts';
import { Identity } from '../../../../../agent/member/connection/identity.ts';
import { Rotation } from '../../../../../agent/member/connection/rotation.ts';
import { Keyring, publicKeyOf } from '../../../../../agent/member/local/keyring.ts';
import { generateKey, generateKeyPem, parseKey } from '../../../../../agent/member/local/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { decodeSecret, encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { HubLab } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

vi.mock('../../../../../agent/member/connection/hub-client.ts', () => ({
  HubClient: class {
    post;
    constructor({ post }) {
      this.post = post;
    }
    [Symbol.dispose]() {}
  },
}));

const root = await createAuthority();
const unrotated = { 'tls.crt': root.cert, 'tls.key': root.key };
const distributing = await begin(unrotated);
const log = pino({ enabled: false });

/** Secrets with conditional writes and a watch. `step` is called before and after each write, and may throw. */
function secretStore(initial: Record<string, object>, step = () => {}) {
  const secrets = new Map();
  const watch = new PassThrough();
  const store = {
    writes: 0,
    isForbidden: false,
    get: (name: string) => decodeSecret(secrets.get(name)),
    set(name: string, data: object) {
      const metadata = { name, resourceVersion: `${++store.writes}` };
      secrets.set(name, { metadata, data: encodeSecret({ ...data }) });
      watch.write(`${JSON.stringify({ type: 'MODIFIED', object: secrets.get(name) })}\n`);
      return secrets.get(name);
    },
    patch: (name: string, data: object) => store.set(name, { ...store.get(name), ...data }),
    api: fakeApi(({ path, body }) => {
      const name = path.split('/').at(-1);
      if (name === 'secrets') return { metadata: { resourceVersion: '1' }, items: [...secrets.values()] };
      if (!body) return secrets.get(name);
      step();
      if (store.isForbidden) throw new FedError('Forbidden', 'it may not');
      if (body.metadata.resourceVersion !== secrets.get(name).metadata.resourceVersion)
        throw new FedError('Conflict', 'it has changed');
      const saved = store.set(name, decodeSecret(body));
      step();
      return saved;
    }),
  };
  store.api.request = async () => ({ status: 200, headers: {}, body: watch });
  for (const [name, data] of Object.entries(initial)) store.set(name, data);
  return store;
}

async function startWorld(authority: object = unrotated) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const runtime = { clock, log, signal: life.signal };
  const faults = { steps: 0, crashAt: Infinity };
  /** From `crashAt` on every step fails, as if both processes had died there. */
  function step() {
    if (++faults.steps >= faults.crashAt) throw new FedError('ConnectionLost', 'it has crashed');
  }
  const pem = generateKeyPem();
  const firstKey = parseKey(pem);
  const member = secretStore({ 'fed-agent-key': { 'key.pem': pem } }, step);
  const enrolment = { publicKey: publicKeyOf(firstKey), clusterUID: 'uid' };
  const plane = secretStore({ 'fed-hub-ca': authority, 'member-eu-1': enrolment }, step);
  const links = { agents: [] as { claims }[], find() {}, close: vi.fn<() => void>() };
  const entries = new Map([['eu-1', { links }]]);
  const enrolments = new Enrolments(
    plane.api,
    { entries, withLeaving: entries },
    {
      ...runtime,
      // Its timers never fire, so that the watch stays open.
      clock: new ManualClock(),
    },
  );
  await enrolments.load();
  links.close.mockClear();
  const rotations = new Rotations(enrolments, {}, runtime);
  const announce = (claims, hasToken = false) => rotations.announce({ cluster: { links }, claims }, hasToken);
  const identityOf = (key: KeyObject, readsLeases = true) =>
    new Identity({ sub: 'eu-1', clusterUID: 'uid', node: 'node', intervalMs: 1000, readsLeases }, key, clock);
  const storedKey = () => parseKey(member.get('fed-agent-key')['key.pem']);

  async function startAgent() {
    const keyring = new Keyring(member.api, storedKey());
    const identity = identityOf(keyring.key);
    keyring.changes.listen(() => identity.useKey(keyring.key), life.signal);
    await keyring.read();
    async function post(_, body) {
      step();
      const order = await rotations.exchange(
        await enrolments.authenticate(await identity.authorization()),
        body(),
      );
      step();
      return JSON.parse(JSON.stringify(order));
    }
    const rotation = new Rotation({ ...runtime, keyring, identity, timers: {}, post });
    const { claims } = await enrolments.authenticate(await identity.authorization());
    links.agents.push({ claims });
    return {
      claims,
      /** A heartbeat a minute later, which is past any backoff. */
      async beat() {
        clock.stall(60_000);
        await clock.advance(0);
        await rotation.onReply({ rotate: announce(claims), trustId: rotations.trustId });
      },
    };
  }
  vi.useFakeTimers({ toFake: ['Date'] });
  const startedAt = Date.now();
  clock.onMove = (now) => vi.setSystemTime(startedAt + now);
  onTestFinished(() => void vi.useRealTimers());

  return {
    faults,
    member,
    plane,
    links,
    rotations,
    announce,
    firstKey,
    storedKey,
    identityOf,
    enrolments,
    startAgent,
    record: () => plane.get('member-eu-1'),
    async accepts(key: KeyObject) {
      await clock.advance(0);
      return await enrolments.authenticate(await identityOf(key).authorization()).then(Boolean, () => false);
    },
  };
}

test('with no rotation, heartbeats are told nothing and nothing is written', async () => {
  const { startAgent, announce, rotations, faults } = await startWorld();
  const agent = await startAgent();
  await agent.beat();
  const told = [agent.claims, { ...agent.claims, readsLeases: undefined }].map((claims) => announce(claims));
  expect([told, rotations.trustId, faults.steps]).toEqual([[undefined, undefined], undefined, 0]);
});

test('whichever step a crash comes at, the stored key works, and a new pod finishes both rotations', async () => {
  let crashAt = 1;
  for (let hasCrashed = true; hasCrashed; crashAt++) {
    const world = await startWorld(distributing);
    world.plane.patch('member-eu-1', { keyRequested: 'first' });
    world.faults.crashAt = crashAt;
    await (await world.startAgent()).beat();
    hasCrashed = world.faults.steps >= crashAt;
    expect(await world.accepts(world.storedKey())).toBe(true);

    world.faults.crashAt = Infinity;
    world.links.agents = [];
    await (await world.startAgent()).beat();
    expect(world.record()).toEqual({
      publicKey: publicKeyOf(world.storedKey()),
      clusterUID: 'uid',
      trustId: distributing.trustId,
      keyRequested: 'first',
      keyMadeFor: 'first',
    });
    expect(await world.accepts(world.firstKey)).toBe(false);
    expect(world.links.close).not.toHaveBeenCalled();
  }
  expect(crashAt).toBeGreaterThan(12);
});

describe('keys', () => {
  test('two pods that answer at once end with one new key', async () => {
    const world = await startWorld();
    const agents = [await world.startAgent(), await world.startAgent()];
    world.plane.patch('member-eu-1', { keyRequested: 'first' });
    await Promise.all(agents.map((agent) => agent.beat()));
    for (const agent of agents) await agent.beat();
    expect(world.record()).toMatchObject({ publicKey: publicKeyOf(world.storedKey()), keyMadeFor: 'first' });
    expect(await world.accepts(world.firstKey)).toBe(false);
  });

  test('a key that was made before the second request does not answer it', async () => {
    const world = await startWorld();
    const early = generateKeyPem();
    world.member.patch('fed-agent-key', { 'next-key.pem': early, nextKeyMadeFor: 'first' });
    world.plane.patch('member-eu-1', { keyRequested: 'second' });
    await (await world.startAgent()).beat();
    expect(world.record().keyMadeFor).toBe('second');
    expect([await world.accepts(world.storedKey()), await world.accepts(parseKey(early))]).toEqual([
      true,
      false,
    ]);
  });

  test('the hub takes no next key unasked, or without its signature', async () => {
    const world = await startWorld();
    const [identity, next] = [world.identityOf(world.firstKey), generateKey()];
    const caller = await world.enrolments.authenticate(await identity.authorization());
    const offer = async (signer: KeyObject) => {
      const nextKey = {
        publicKey: publicKeyOf(next),
        proof: await identity.proofBy(signer),
        madeFor: 'first',
      };
      return await world.rotations.exchange(caller, { nextKey });
    };
    expect(await offer(next)).toMatchObject({ acceptsNextKey: false });
    world.plane.patch('member-eu-1', { keyRequested: 'first' });
    await expect(offer(world.firstKey)).rejects.toMatchObject({ code: 'KeyRejected' });
    expect(await world.accepts(next)).toBe(false);
    expect(await offer(next)).toMatchObject({ acceptsNextKey: true });
    expect([await world.accepts(world.firstKey), await world.accepts(next)]).toEqual([true, true]);

    // As `join --replace` does.
    world.plane.patch('member-eu-1', { publicKey: undefined, clusterUID: undefined });
    expect([await world.accepts(next), world.links.close.mock.calls.length]).toEqual([false, 1]);
  });

  test('a tunnel of the old key is closed unless its agent replaces it, and then it may finish its streams', async () => {
    const lab = new HubLab();
    const replica = await lab.start();
    const keyReplacements = new Notifier();
    replica.rotations = new Rotations({ keyReplacements }, replica.host, replica.runtime);
    const [holder, other] = [new LabAgent(lab).connect(replica), new LabAgent(lab).connect(replica)];
    await lab.clock.advance(1000);
    const [first, second] = [holder.tunnel!, other.tunnel!];
    holder.serve = async function* () {
      yield await new Promise(() => {});
    };
    holder.linkAt(replica).tunnel!.open({ type: 'echo' }, lab.life.signal);
    keyReplacements.notify(replica.entry().links);
    await lab.clock.advance(1000);
    expect([first.draining.aborted, second.draining.aborted, second.closed.aborted]).toEqual([
      true,
      true,
      false,
    ]);
    holder.dial(replica);
    await lab.clock.advance(oldKeyGraceMs);
    expect([first.closed.aborted, second.closed.aborted]).toEqual([false, true]);
  });
});

describe('roots', () => {
  test('a cluster has acknowledged only once both its active agents have, and is then left alone', async () => {
    const world = await startWorld(distributing);
    const [one, two] = [await world.startAgent(), await world.startAgent()];
    await one.beat();
    expect([world.record().trustId, world.announce(one.claims)]).toEqual([undefined, undefined]);
    await two.beat();
    expect(world.record().trustId).toBe(distributing.trustId);
    const { steps } = world.faults;
    for (const agent of [one, two]) await agent.beat();
    expect([world.faults.steps, world.announce(one.claims)]).toEqual([steps, undefined]);
  });

  test('an agent that dies before it acknowledges holds its cluster up only until it is gone', async () => {
    const world = await startWorld(distributing);
    const [one] = [await world.startAgent(), await world.startAgent()];
    await one.beat();
    world.links.agents.pop();
    await one.beat();
    expect(world.record().trustId).toBe(distributing.trustId);
  });

  test('a member whose Secret is restored loses its acknowledgement until it has stored the roots again', async () => {
    const world = await startWorld(distributing);
    const backup = world.member.get('fed-agent-key');
    await (await world.startAgent()).beat();
    world.member.set('fed-agent-key', backup);
    world.member.isForbidden = true;
    world.links.agents = [];
    const agent = await world.startAgent();
    await agent.beat();
    expect([world.record().trustId, world.record().needsJoin]).toEqual([undefined, 'MissingRights']);
    const { writes } = world.plane;
    await agent.beat();
    expect(world.plane.writes).toBe(writes);
    world.member.isForbidden = false;
    await agent.beat();
    expect([world.record().trustId, world.record().needsJoin]).toEqual([distributing.trustId, undefined]);
  });

  test('an agent of 0.1.0 beside a new one holds the cluster back, and keeps its key', async () => {
    const world = await startWorld(distributing);
    const agent = await world.startAgent();
    await agent.beat();
    const claims = { ...agent.claims, agent: 'old', readsLeases: undefined };
    world.links.agents.push({ claims });
    expect(world.announce(claims)).toBeUndefined();
    await agent.beat();
    world.plane.patch('member-eu-1', { keyRequested: 'first' });
    await agent.beat();
    expect([world.record().trustId, world.record().needsJoin]).toEqual([undefined, 'OldAgent']);
    expect(world.storedKey().equals(world.firstKey)).toBe(true);
  });

  test('a replica asks only so many agents a second, but any that sends its token', async () => {
    const { startAgent, announce } = await startWorld(distributing);
    const { claims } = await startAgent();
    const asked = Array.from({ length: 1000 }, () => announce(claims));
    expect(asked.filter((text) => text !== undefined)).toHaveLength(askedPerSecond);
    expect(announce(claims, true)).toBeDefined();
  });
});
