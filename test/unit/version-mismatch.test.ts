import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { dial } from '../../agent/member/dial.ts';
import { Heartbeat } from '../../agent/member/heartbeat.ts';
import { TunnelHolder } from '../../agent/member/tunnel-holder.ts';
import { FedError } from '../../shared/fed-error.ts';
import { Scope } from '../../shared/time/scope.ts';
import { defaultIntervalMs, timersFor } from '../../shared/time/timers.ts';
import { ManualClock } from './manual-clock.ts';

const post = vi.hoisted(() => vi.fn<() => Promise<unknown>>());
vi.mock('../../agent/member/dial.ts');
vi.mock('../../agent/member/hub-client.ts', () => ({
  HubClient: class {
    route = 'the route';
    post = post;
    [Symbol.dispose]() {}
  },
}));

test.each([
  ['has joined', 'VersionMismatch'],
  ['is yet to join', 'KeyRejected'],
])('an agent that %s asks rarely after a mismatch, and dials once it is mended', async (_, dialCode) => {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  post.mockReset().mockRejectedValue(new FedError('VersionMismatch', 'too old'));
  vi.mocked(dial).mockReset().mockRejectedValue(new FedError(dialCode, 'refused'));
  const context = {
    clock,
    signal: life.signal,
    log: pino({ enabled: false }),
    timers: timersFor(defaultIntervalMs),
    stats: { heartbeats: { success: 0, failure: 0 } },
    route: () => 'the route',
    rereadRoute() {},
  };
  const holder = new TunnelHolder(context);
  const heartbeat = new Heartbeat(context, () => holder.hurry());
  void heartbeat.run({ refresh() {} });
  void holder.run(heartbeat);
  await clock.advance(59_000);
  expect(post).toHaveBeenCalledTimes(1);
  const dials = vi.mocked(dial).mock.calls.length;
  expect(dials).toBeLessThanOrEqual(2);

  post.mockResolvedValue({});
  await clock.advance(17_000);
  expect(heartbeat.error).toBeUndefined();
  expect(vi.mocked(dial).mock.calls.length).toBeGreaterThan(dials);
});
