import { describe, expect, test } from 'vitest';
import { Election } from '../../../../../agent/member/election/election.ts';
import { electionTimers, mayLeave, nextMove } from '../../../../../agent/member/election/policy.ts';
import { agent } from '../../../../../shared/api/names.ts';
import { defaultIntervalMs } from '../../../../../shared/api/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { sleep } from '../../../../../shared/base/runtime.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const { renewMs, termMs, spreadMs, claimWaitMs, drainMs } = electionTimers;
const { namespace } = agent;
const self = { id: 'me', node: 'mine', tunnel: 'up' };
const other = (node: string, tunnel = 'up') => ({ id: node, node, tunnel });
const [a, b] = [other('a'), other('b')];
const slotsOf = (holders) => holders.map((holder, at) => ({ name: `${at + 1}`, holder, seenAt: 0 }));

test.each([
  ['the first pod starts', [undefined, undefined], { phase: 'starting' }, 'write 1'],
  ['the second pod starts', [a, undefined], { phase: 'starting' }, 'write 2'],
  ['the third pod starts', [a, b], { phase: 'starting' }, `wait ${termMs}`],
  ['a pod restarts', [undefined, other('mine')], { phase: 'starting' }, 'write 2'],
  [
    'a free slot beats an offered one',
    [other('a', 'unreachable'), undefined],
    { phase: 'starting' },
    'write 2',
  ],
  [
    'its successor on the node has its slot',
    [other('mine'), undefined],
    { phase: 'active' },
    `wait ${termMs}`,
  ],
  ['that successor has died', [other('mine'), undefined], { now: termMs + spreadMs }, 'write 1'],
  ['a holder has just renewed', [a, self], { phase: 'active' }, `hold ${renewMs}`],
  ['a renewal is due', [a, self], { phase: 'active', now: renewMs }, 'write 2'],
  ['its tunnel has come up', [a, { ...self, tunnel: 'dialing' }], { phase: 'active' }, 'write 2'],
  ['its Lease was deleted', [a, undefined], { phase: 'active' }, 'write 2'],
  ['a slot was just released', [a, undefined], {}, `wait ${spreadMs / 2}`],
  ['no other standby took it', [a, undefined], { now: spreadMs / 2 }, 'write 2'],
  ['a term is nearly over', [a, b], { now: termMs }, `wait ${termMs + spreadMs / 2}`],
  ['a term is over', [a, b], { now: termMs + spreadMs }, 'write 1'],
  ['a holder has no egress', [a, other('b', 'unreachable')], { now: spreadMs }, 'write 2'],
  ['it had none itself', [a, other('b', 'unreachable')], { now: spreadMs, cooldownUntil: 4000 }, 'wait 4500'],
  ['it stops', [a, self], { phase: 'leaving' }, 'release 2'],
  ['it has released its slot', [a, undefined], { phase: 'leaving' }, 'wait Infinity'],
])('%s', (_, holders, situation, expected) => {
  const usual = { self, phase: 'standby', now: 0, cooldownUntil: -Infinity, random: 0.5 };
  const move = nextMove({ ...usual, slots: slotsOf(holders), ...situation });
  expect(`${move.type} ${move.slot?.name ?? move.until}`).toBe(expected);
});

test.each([
  ['a standby may still claim', [a, undefined], {}, false],
  ['there is no standby', [undefined, undefined], { elapsedMs: claimWaitMs, hasStreams: true }, true],
  ['its successor dials', [other('a', 'dialing'), undefined], { elapsedMs: claimWaitMs }, false],
  ['its streams are moving', [a, b], { hasStreams: true }, false],
  ['they have moved', [a, b], {}, true],
  ['a shell stays open', [a, b], { hasStreams: true, elapsedMs: drainMs }, true],
  ['it has no tunnel, and has not released its slot', [a, self], { hasTunnel: false }, false],
  ['the hub is away', [other('a', 'dialing'), undefined], { hasTunnel: false }, true],
])('a pod drains: %s', (_, holders, departure, expected) => {
  const usual = { id: self.id, elapsedMs: 0, hasTunnel: true, hasStreams: false };
  expect(mayLeave({ ...usual, slots: slotsOf(holders), ...departure })).toBe(expected);
});

test('a lost slot is filled within 30 s, and a holder may miss a renewal', () => {
  expect(termMs + spreadMs + timersFor(defaultIntervalMs).dialTimeoutMs).toBeLessThan(30_000);
  expect(termMs).toBeGreaterThan(2 * renewMs);
  expect(claimWaitMs).toBeGreaterThan(spreadMs);
});

describe('a pod and its API server', () => {
  const longestPauseMs = 16_000;

  /** One pod, and Leases that only it writes. `fails` chooses the methods that fail. */
  async function start(nodes: string[], firstNodes = async () => []) {
    const clock = new ManualClock();
    const leases = new Map(
      nodes.map((node, at) => {
        const name = `fed-agent-${at + 1}`;
        return [
          name,
          { metadata: { name, namespace, resourceVersion: '1' }, spec: { holderIdentity: `${node}_x` } },
        ];
      }),
    );
    const api = {
      fails: [],
      requests: 0,
      request: () => new Promise(() => {}),
      async json({ method = 'GET', body }) {
        api.requests++;
        if (api.fails.includes(method)) throw new FedError('Unavailable', 'away');
        if (method === 'GET') return { items: [...leases.values()], metadata: {} };
        const stored = {
          ...body,
          metadata: { ...body.metadata, namespace, resourceVersion: `at ${clock.now()}` },
        };
        leases.set(body.metadata.name, stored);
        return stored;
      },
    };
    const log = { info() {}, warn() {} };
    const election = new Election(
      api,
      'mine',
      { clock, log, signal: new AbortController().signal },
      firstNodes,
    );
    return { api, clock, election, leases };
  }

  test('a standby that sees a release in its watch takes the slot', async () => {
    const { api, clock, election, leases } = await start(['a', 'b']);
    async function* body() {
      await sleep(clock, 1000);
      const released = { metadata: { name: 'fed-agent-2', namespace, resourceVersion: '2' } };
      yield Buffer.from(`${JSON.stringify({ type: 'MODIFIED', object: released })}\n`);
      await new Promise(() => {});
    }
    api.request = async () => ({ status: 200, headers: {}, body: body() });
    void election.run();
    await clock.advance(999);
    expect(election.phase).toBe('standby');
    await clock.advance(spreadMs + 1);
    expect(election.phase).toBe('active');
    expect(leases.get('fed-agent-2')).toMatchObject({
      metadata: { annotations: { 'kubectl-fed.dev/tunnel': 'dialing' } },
      spec: { holderIdentity: `mine_${election.id}`, leaseDurationSeconds: 15 },
    });
  });

  test('a standby whose watches end at once backs off, and still notices that a term has ended', async () => {
    const { api, clock, election } = await start(['a', 'b']);
    let watches = 0;
    api.request = async () => (watches++, { status: 200, headers: {}, body: [] });
    void election.run();
    await clock.advance(termMs - 1);
    expect(election.phase).toBe('standby');
    expect(watches).toBeLessThanOrEqual(4);
    await clock.advance(longestPauseMs + spreadMs + 1);
    expect(election.phase).toBe('active');
  });

  test('while it fails, an active pod stays active', async () => {
    const { api, clock, election } = await start([]);
    void election.run();
    await clock.advance(0);
    api.fails = ['GET', 'PUT', 'POST'];
    await clock.advance(10 * termMs);
    expect(election.phase).toBe('active');
  });

  test('while it fails, a standby stays one, and then gives the holders a whole term', async () => {
    const { api, clock, election } = await start(['a', 'b']);
    void election.run();
    await clock.advance(0);
    api.fails = ['GET', 'PUT', 'POST'];
    await clock.advance(10 * termMs);
    api.fails = [];
    await clock.advance(termMs - 1);
    expect(election.phase).toBe('standby');
    await clock.advance(longestPauseMs + spreadMs + 1);
    expect(election.phase).toBe('active');
  });

  test.for([
    ['while it fails, a standby asks every 8 to 16 s', ['a', 'b'], [10, 20]],
    ['while it fails, an active pod asks every 1 to 2 s', [], [80, 160]],
  ])('%s', async ([, holders, [fewest, most]]) => {
    const { api, clock, election } = await start(holders);
    void election.run();
    await clock.advance(0);
    api.fails = ['GET', 'PUT', 'POST'];
    await clock.advance(60_000);
    api.requests = 0;
    await clock.advance(160_000);
    expect(api.requests).toBeGreaterThanOrEqual(fewest);
    expect(api.requests).toBeLessThanOrEqual(most);
  });

  test.for([
    ['is among the first pods serves', async () => ['a', 'mine'], 'active'],
    ['is one of thousands stands by', async () => ['a', 'b', 'c', 'd'], 'standby'],
    [
      'cannot list the pods either waits',
      () => Promise.reject(new FedError('Unavailable', 'away')),
      'starting',
    ],
  ])('with no Leases, a new pod that %s', async ([, firstNodes, phase]) => {
    const { api, clock, election } = await start([], firstNodes);
    api.fails = ['GET', 'PUT', 'POST'];
    void election.run();
    await clock.advance(10 * termMs);
    expect(election.phase).toBe(phase);
  });

  test('with no Leases, a standby looks once a minute, and serves when its pod is among the first', async () => {
    let looks = 0;
    const { api, clock, election } = await start([], async () => (++looks < 3 ? ['a'] : ['mine']));
    api.fails = ['PUT', 'POST'];
    void election.run();
    await clock.advance(110_000);
    expect([looks, election.phase]).toEqual([2, 'standby']);
    await clock.advance(10_000 + 2 * longestPauseMs);
    expect(election.phase).toBe('active');
  });

  test('an agent with no DaemonSet that cannot write its Lease serves without it', async () => {
    const { api, clock, election } = await start([]);
    api.fails = ['PUT', 'POST'];
    void election.run();
    await clock.advance(termMs);
    expect(election.phase).toBe('active');
  });
});
