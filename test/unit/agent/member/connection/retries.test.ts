import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { dial, testDial } from '../../../../../agent/member/connection/dial.ts';
import { Heartbeat } from '../../../../../agent/member/connection/heartbeat.ts';
import { RetryLater } from '../../../../../agent/member/connection/hub-client.ts';
import { NewConnectionTest } from '../../../../../agent/member/connection/new-connection-test.ts';
import { testTcp } from '../../../../../agent/member/connection/tcp-test.ts';
import { TunnelDialer } from '../../../../../agent/member/connection/tunnel-dialer.ts';
import { readJoinToken } from '../../../../../agent/member/local/settings.ts';
import { defaultIntervalMs } from '../../../../../shared/api/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { returnSpreadMs, timersFor } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const timers = timersFor(defaultIntervalMs);
const post = vi.hoisted(() => vi.fn<() => Promise<unknown>>());
vi.mock('../../../../../agent/member/connection/dial.ts');
vi.mock('../../../../../agent/member/connection/tcp-test.ts');
vi.mock('../../../../../agent/member/local/settings.ts');
vi.mock('../../../../../agent/member/connection/hub-client.ts', async (original) => ({
  ...(await original()),
  HubClient: class {
    route = 'the route';
    post = post;
    [Symbol.dispose]() {}
  },
}));

/** An agent whose heartbeats and dials do what the mocks say. */
function startAgent() {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const logged: string[] = [];
  const context = {
    clock,
    deadlines: clock,
    signal: life.signal,
    log: pino({}, { write: (line) => logged.push(JSON.parse(line).msg) }),
    identity: {},
    keyring: { stored: {}, read() {} },
    timers,
    stats: { heartbeats: { success: 0, failure: 0 } },
    route: () => 'the route',
    rereadRoute() {},
    report: () => ({ dial: dialer.error }),
  };
  const dialer = new TunnelDialer(context, {});
  const heartbeat = new Heartbeat(context, () => dialer.retryNow());
  void heartbeat.run({ refresh() {} });
  void dialer.run(heartbeat);
  return { clock, heartbeat, dialer, logged };
}

describe('an agent whose key the hub does not know', () => {
  const rejected = new FedError('KeyRejected', 'unknown key');

  test('logs no alarm while it joins, though a replica is slow to see the join', async () => {
    vi.mocked(readJoinToken).mockResolvedValueOnce('token');
    post.mockReset().mockResolvedValue({});
    post.mockRejectedValueOnce(rejected).mockResolvedValueOnce({}).mockRejectedValueOnce(rejected);
    vi.mocked(dial).mockReset().mockRejectedValue(rejected);
    const { clock, dialer, logged } = startAgent();
    await clock.advance(2000);
    vi.mocked(dial).mockResolvedValue({
      closed: new Scope().signal,
      draining: new Scope().signal,
      close() {},
    });
    await clock.advance(60_000);
    expect([dialer.isUp, logged]).toEqual([true, ['joined the fleet']]);
  });

  test('says so at once if it has no token, and for the tunnel too if that lasts', async () => {
    post.mockReset().mockRejectedValue(rejected);
    vi.mocked(dial).mockReset().mockRejectedValue(rejected);
    const { clock, logged } = startAgent();
    await clock.advance(0);
    expect(logged).toEqual(['the heartbeat fails: unknown key']);
    await clock.advance(60_000);
    expect(logged.slice(1)).toEqual(['the tunnel fails: unknown key']);
  });
});

test.each([
  ['has joined', 'VersionMismatch'],
  ['is yet to join', 'KeyRejected'],
])('an agent that %s asks rarely after a mismatch, and dials once it is fixed', async (_, dialCode) => {
  post.mockReset().mockRejectedValue(new FedError('VersionMismatch', 'too old'));
  vi.mocked(dial).mockReset().mockRejectedValue(new FedError(dialCode, 'refused'));
  const { clock, heartbeat } = startAgent();
  await clock.advance(59_000);
  expect(post).toHaveBeenCalledTimes(1);
  const dials = vi.mocked(dial).mock.calls.length;
  expect(dials).toBeLessThanOrEqual(2);

  post.mockResolvedValue({});
  await clock.advance(17_000);
  expect(heartbeat.error).toBeUndefined();
  expect(vi.mocked(dial).mock.calls.length).toBeGreaterThan(dials);
});

const testEveryMs = 50_000;
const refused = new FedError('ConnectionRefused', 'refused');

describe.each([
  ['names its reconnect window', { testEveryMs, reconnectMs: 20_000 }, 20_000],
  ['is of 0.1.0', { testEveryMs }, returnSpreadMs(testEveryMs)],
])('in a large fleet whose hub %s', (_hub, reply, spreadMs) => {
  async function connect() {
    // Each jittered wait is nearly its longest.
    const random = vi.spyOn(Math, 'random').mockReturnValue(0.9);
    onTestFinished(() => random.mockRestore());
    let [open, draining] = [new Scope(), new Scope()];
    const close = vi.fn<() => void>();
    const acceptDials = () =>
      vi.mocked(dial).mockImplementation(async () => {
        [open, draining] = [new Scope(), new Scope()];
        return { closed: open.signal, draining: draining.signal, close };
      });
    post.mockReset().mockResolvedValue(reply);
    acceptDials();
    const agent = startAgent();
    await agent.clock.advance(4 * defaultIntervalMs - 100);
    return {
      ...agent,
      acceptDials,
      close,
      drain: () => draining.abort(),
      cut: () => open.abort(new FedError('ConnectionLost', 'cut')),
    };
  }

  async function loseHub(error = refused) {
    const agent = await connect();
    post.mockRejectedValue(error);
    vi.mocked(dial).mockRejectedValue(error);
    agent.cut();
    await agent.clock.advance(1000);
    for (const mock of [post, vi.mocked(dial)]) mock.mockClear();
    return agent;
  }

  test.each([
    ['its hub', refused],
    ['every replica that serves', new FedError('HubDown', 'the hub cannot serve this now')],
  ])('an agent that has lost %s keeps quiet for its share of the spread, then returns', async (_, error) => {
    const { clock, dialer, acceptDials } = await loseHub(error);
    post.mockResolvedValue(reply);
    acceptDials();
    await clock.advance(0.8 * spreadMs);
    expect([post.mock.calls, vi.mocked(dial).mock.calls]).toEqual([[], []]);
    await clock.advance(0.1 * spreadMs);
    expect(dialer.isUp).toBe(true);
  });

  test('heartbeats that time out are no further apart than the spread', async () => {
    const { clock } = await loseHub();
    const sentAt: number[] = [];
    post.mockImplementation(async () => {
      sentAt.push(clock.now());
      await sleep(clock, timers.dialTimeoutMs);
      throw new FedError('Timeout', 'no answer');
    });
    await clock.advance(2 * spreadMs);
    expect(sentAt[1]! - sentAt[0]!).toBeGreaterThan(0.9 * spreadMs);
    expect(sentAt[1]! - sentAt[0]!).toBeLessThan(spreadMs);
  });

  test('a tunnel that opens first brings the heartbeat back at once', async () => {
    const { clock, dialer, heartbeat, acceptDials } = await loseHub();
    post.mockResolvedValue(reply);
    acceptDials();
    dialer.retryNow();
    await clock.advance(0);
    expect([dialer.isUp, heartbeat.error]).toEqual([true, undefined]);
  });

  test('a blip of the tunnel is fixed at once, though no heartbeat gets through', async () => {
    const { clock, dialer, cut } = await connect();
    post.mockRejectedValue(refused);
    await clock.advance(2 * defaultIntervalMs);
    cut();
    await clock.advance(timers.reprobeMs);
    expect(dialer.isUp).toBe(true);
  });

  test("a redial that meets a dead replica's address is repeated at once", async () => {
    const { clock, dialer, cut } = await connect();
    vi.mocked(dial).mockRejectedValueOnce(refused).mockRejectedValueOnce(refused);
    cut();
    await clock.advance(0.4 * timers.reprobeMs);
    expect(dialer.isUp).toBe(true);
  });

  test('an agent that is told when to return dials no sooner, and within a second of that', async () => {
    const { clock, dialer, cut } = await connect();
    const refusal = new RetryLater(new FedError('HubOverloaded', 'wait'), 30_000);
    vi.mocked(dial).mockClear().mockRejectedValueOnce(refusal);
    cut();
    await clock.advance(1200);
    dialer.retryNow();
    await clock.advance(29_000);
    expect(dial).toHaveBeenCalledTimes(1);
    await clock.advance(2000);
    expect(dialer.isUp).toBe(true);
  });

  test('on a drain the old tunnel stays until a new one is open, however long that takes', async () => {
    const { clock, dialer, drain, close, acceptDials } = await connect();
    vi.mocked(dial).mockRejectedValue(refused);
    drain();
    await clock.advance(5000);
    expect([dialer.isUp, dialer.error]).toEqual([true, refused]);
    acceptDials();
    await clock.advance(spreadMs);
    expect([dialer.error, close.mock.calls]).toEqual([undefined, []]);
  });

  test("a dead replica's address does not count as a block of new connections", async () => {
    const { clock, dialer } = await connect();
    const life = new Scope();
    onTestFinished(() => life.abort());
    let tests = 0;
    vi.mocked(testTcp).mockRejectedValue(refused);
    vi.mocked(testDial).mockImplementation(async () => {
      if (++tests % 3 > 0) throw refused;
    });
    void dialer.newConnections.run(clock, timers, () => 0, life.signal);
    for (let seconds = 0; seconds < 120; seconds++) {
      await clock.advance(1000);
      expect(dialer.newConnections.blocked).toBeUndefined();
    }
    expect(tests).toBeGreaterThan(2);
  });
});

describe('tests of new connections', () => {
  test.each([
    [testEveryMs, returnSpreadMs(testEveryMs)],
    [0, defaultIntervalMs],
  ])('with tests every %i ms at most, a failed one is confirmed after %i ms', async (leastMs, ms) => {
    const [clock, life] = [new ManualClock(), new Scope()];
    onTestFinished(() => life.abort());
    const times: number[] = [];
    const route = new NewConnectionTest('the hub', async () => {
      times.push(clock.now());
      throw refused;
    });
    route.openConnectionWorks(true);
    void route.run(clock, timers, () => leastMs, life.signal);
    await clock.advance(3 * testEveryMs);
    expect([Math.round(times[1]! - times[0]!), route.blocked?.code]).toEqual([ms, 'ConnectionRefused']);
  });

  test.each([
    [testEveryMs, 2],
    [0, 3],
  ])(
    'a route that is tested every %i ms at most is tested %i times in three rounds',
    async (leastMs, count) => {
      const [clock, life] = [new ManualClock(), new Scope()];
      onTestFinished(() => life.abort());
      let tests = 0;
      const route = new NewConnectionTest('the hub', async () => tests++);
      route.openConnectionWorks(true);
      void route.run(clock, timers, () => leastMs, life.signal);
      await clock.advance(3 * Math.max(leastMs, timers.newConnectionEveryMs));
      expect(tests).toBe(count);
    },
  );
});
