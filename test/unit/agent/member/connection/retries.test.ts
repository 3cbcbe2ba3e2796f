import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { dial } from '../../../../../agent/member/connection/dial.ts';
import { Heartbeat } from '../../../../../agent/member/connection/heartbeat.ts';
import { NewConnectionTest } from '../../../../../agent/member/connection/new-connection-test.ts';
import { TunnelDialer } from '../../../../../agent/member/connection/tunnel-dialer.ts';
import { defaultIntervalMs } from '../../../../../shared/api/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { returnSpreadMs, timersFor } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const timers = timersFor(defaultIntervalMs);
const post = vi.hoisted(() => vi.fn<() => Promise<unknown>>());
vi.mock('../../../../../agent/member/connection/dial.ts');
vi.mock('../../../../../agent/member/connection/hub-client.ts', () => ({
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
  const context = {
    clock,
    signal: life.signal,
    log: pino({ enabled: false }),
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
  return { clock, heartbeat, dialer };
}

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

describe('in a fleet of 1,000', () => {
  const testEveryMs = 50_000;
  const spreadMs = returnSpreadMs(testEveryMs);
  const refused = new FedError('ConnectionRefused', 'refused');

  async function connect() {
    // Each jittered wait is nearly its longest.
    const random = vi.spyOn(Math, 'random').mockReturnValue(0.9);
    onTestFinished(() => random.mockRestore());
    let open = new Scope();
    const acceptDials = () =>
      vi.mocked(dial).mockImplementation(async () => {
        open = new Scope();
        return { closed: open.signal, draining: new Scope().signal, close() {} };
      });
    post.mockReset().mockResolvedValue({ testEveryMs });
    acceptDials();
    const agent = startAgent();
    await agent.clock.advance(4 * defaultIntervalMs - 100);
    return { ...agent, acceptDials, cut: () => open.abort(new FedError('ConnectionLost', 'cut')) };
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
    ['its owner', new FedError('HubDown', 'the hub cannot serve this now')],
  ])('an agent that has lost %s keeps quiet for its share of the spread, then returns', async (_, error) => {
    const { clock, dialer, acceptDials } = await loseHub(error);
    post.mockResolvedValue({ testEveryMs });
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
    post.mockResolvedValue({ testEveryMs });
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

  test.each([
    [testEveryMs, spreadMs],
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
