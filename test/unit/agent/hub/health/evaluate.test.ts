import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { evaluateHealth, type Evidence, nextChangeAt } from '../../../../../agent/hub/health/evaluate.ts';
import type { Probe, Signals } from '../../../../../agent/hub/links/agent-view.ts';
import { type Health, type HealthState, servesData } from '../../../../../shared/api/member-cluster.ts';
import { defaultIntervalMs } from '../../../../../shared/api/settings.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';

const timers = timersFor(defaultIntervalMs);
const now = 100_000;
const fault = { code: 'Timeout', message: 'late' } as const;
const was = (state: HealthState): Health => ({ state, reason: 'Earlier', message: '' });
const graceUntil = (until: number) => ({ until, cause: { ...was('Unknown'), reason: 'NotHeardYet' } });

const healthy: Signals = {
  firstHeardAt: 0,
  heardAt: now,
  heartbeatAt: now,
  probe: { ok: true, at: now, workedAt: now },
  check: { at: now },
};
const failing = (failures: number, answered = false): Probe => ({
  ok: false,
  failures,
  firstFailedAt: now - 2000,
  fault,
  answered,
});

function judge(changes: Partial<Signals>[], rest: Partial<Evidence> = {}) {
  const agents = changes.map((change) => ({ ...healthy, ...change }));
  const { state, reason } = evaluateHealth({
    agents,
    previous: was('Ready'),
    now,
    workedAt: now,
    grace: graceUntil(0),
    timers,
    ...rest,
  });
  return reason === 'Earlier' ? 'unchanged' : state === 'Degraded' ? reason : state;
}

test.each<[string, Partial<Signals>[], string]>([
  ['all is well', [{}], 'Ready'],
  ['heartbeats stop', [{ heartbeatAt: now - 7000 }], 'HeartbeatLost'],
  ['no heartbeat ever came', [{ heartbeatAt: undefined }], 'HeartbeatLost'],
  [
    'the first heartbeat is still on its way',
    [{ heartbeatAt: undefined, firstHeardAt: now - 100 }],
    'unchanged',
  ],
  ['new connections fail', [{ blocked: fault }], 'NewConnectionsBlocked'],
  ['one probe fails', [{ probe: failing(1) }], 'unchanged'],
  ['probes fail, and the API server has answered since', [{ probe: failing(2) }], 'TunnelDown'],
  [
    'probes fail, and the last report is older',
    [{ probe: failing(2), check: { at: now - 3000 } }],
    'unchanged',
  ],
  ['probes fail, and so does the check', [{ probe: failing(2), check: { at: now, fault } }], 'APIServerDown'],
  ['the agent itself answers that reads fail', [{ probe: failing(2, true) }], 'APIServerDown'],
  [
    'one agent reaches the API server, and the other the hub',
    [{ probe: failing(2, true) }, { probe: failing(9) }],
    'TunnelDown',
  ],
  ['one of two agents is cut off', [{ probe: failing(9) }, {}], 'Ready'],
  ['the better of two agents misses one probe', [{ probe: failing(1) }, { blocked: fault }], 'unchanged'],
  ['nothing is heard, after a good probe', [{ heardAt: now - timers.detectionMs }], 'Offline'],
  ['no agent is left', [], 'Offline'],
])('%s', (_, agents, expected) => {
  expect(judge(agents)).toBe(expected);
});

test('a hub that has just started waits for the heartbeat of a cluster that was Ready, and keeps no other down', () => {
  const [agents, grace] = [[{ heartbeatAt: undefined }], graceUntil(now - 7000)];
  expect(judge(agents, { grace })).toBe('unchanged');
  // It serves data again, so it must not be shown as down, and the lost heartbeat may be the hub's fault.
  expect(judge(agents, { grace, previous: was('Offline') })).toBe('Unknown');
});

test('a cluster that never connected stays Pending', () => {
  expect(judge([], { previous: was('Pending') })).toBe('unchanged');
});

describe('for any signals', () => {
  const time = fc.integer({ min: now - 20_000, max: now });
  const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 3 });
  const anyFault = fc.constantFrom(undefined, fault);
  const signals: fc.Arbitrary<Signals> = fc.record({
    firstHeardAt: time,
    heardAt: time,
    heartbeatAt: maybe(time),
    probe: maybe(
      fc.oneof(
        time.map((at) => ({ ok: true as const, at, workedAt: at })),
        fc.record({
          ok: fc.constant(false as const),
          failures: fc.integer({ min: 1, max: 4 }),
          firstFailedAt: time,
          fault: fc.constant(fault),
          answered: fc.boolean(),
        }),
      ),
    ),
    check: maybe(fc.record({ at: time, fault: anyFault })),
    blocked: anyFault,
  });
  const evidence: fc.Arbitrary<Evidence> = fc.record({
    agents: fc.array(signals, { maxLength: 3 }),
    previous: fc
      .constantFrom<HealthState>('Pending', 'Ready', 'Degraded', 'TunnelDown', 'APIServerDown', 'Offline')
      .map(was),
    now: fc.constant(now),
    workedAt: time,
    grace: time.map(graceUntil),
    timers: fc.constant(timers),
  });
  const liveOf = ({ agents }: Evidence) => agents.filter(({ heardAt }) => now - heardAt < timers.detectionMs);

  /** Checks `holds` on the cases that `applies` picks, and that there are enough of them to mean something. */
  function expectAlways(
    applies: (given: Evidence, health: Health) => boolean,
    holds: (given: Evidence, health: Health) => boolean,
  ) {
    const cases = fc
      .sample(evidence, { seed: 20_261_231, numRuns: 20_000 })
      .filter((given) => applies(given, evaluateHealth(given)));
    expect(cases.length).toBeGreaterThan(50);
    expect(cases.find((given) => !holds(given, evaluateHealth(given)))).toBeUndefined();
  }
  const isBlame = (state: HealthState) => ['TunnelDown', 'APIServerDown', 'Offline'].includes(state);
  const becomes =
    (...states: HealthState[]) =>
    (given: Evidence, health: Health) =>
      health !== given.previous && states.includes(health.state);

  test('only a probe that succeeded makes a cluster serve data', () => {
    expectAlways(becomes('Ready', 'Degraded'), (given) => liveOf(given).some(({ probe }) => probe?.ok));
  });

  test('a cluster stops serving only when every live agent has failed twice', () => {
    expectAlways(becomes('TunnelDown', 'APIServerDown', 'Offline'), (given) =>
      liveOf(given).every(({ probe }) => probe?.ok === false && probe.failures >= 2),
    );
  });

  test('TunnelDown needs a good check that is newer than the failures', () => {
    expectAlways(becomes('TunnelDown'), (given) =>
      liveOf(given).some(
        ({ check }) =>
          check &&
          !check.fault &&
          liveOf(given).every(({ probe }) => probe?.ok === false && check.at > probe.firstFailedAt),
      ),
    );
  });

  test('silence always ends in Offline, and nothing else does', () => {
    const settled = (given: Evidence) =>
      now - given.grace.until >= timers.detectionMs && given.previous.state !== 'Pending';
    expectAlways(
      (given) => settled(given) && liveOf(given).length === 0,
      (_, { state }) => state === 'Offline',
    );
    expectAlways(becomes('Offline'), (given) => liveOf(given).length === 0);
  });

  test('a hub that has just started calls nothing down', () => {
    expectAlways(
      (given) => now - given.grace.until < timers.detectionMs && servesData(given.previous.state),
      (given, { state }) => (now - given.workedAt < timers.detectionMs ? servesData(state) : !isBlame(state)),
    );
  });

  test('no excuse keeps a cluster serving once nothing has been read from it for the detection time', () => {
    const isUnread = (at: number) => now - at >= timers.detectionMs;
    expectAlways(
      (given) =>
        now - given.grace.until < timers.detectionMs &&
        isUnread(given.workedAt) &&
        given.agents.every(({ probe }) => !probe?.ok || isUnread(probe.workedAt)),
      (_, { state }) => !servesData(state),
    );
  });

  test('the order of agents does not matter, and judging again changes nothing', () => {
    expectAlways(
      () => true,
      (given, health) =>
        evaluateHealth({ ...given, agents: given.agents.toReversed() }).state === health.state &&
        evaluateHealth({ ...given, previous: health }).state === health.state,
    );
  });

  test('time alone changes nothing before the next evaluation is due', () => {
    expectAlways(
      () => true,
      (given, health) => {
        // The evaluation is due a millisecond after a limit.
        const later = Math.max(now, Math.min(nextChangeAt(given) - 2, 10 * now));
        return evaluateHealth({ ...given, now: later }).state === health.state;
      },
    );
  });
});

describe.each<[string, Partial<Signals>, string]>([
  ['heartbeats stop', { heartbeatAt: now - 7000 }, 'HeartbeatLost'],
  ['new connections fail', { blocked: fault }, 'NewConnectionsBlocked'],
  ['probes fail', { probe: failing(2) }, 'TunnelDown'],
  ['nothing is heard', { heardAt: now - 9000 }, 'Offline'],
])('%s', (_, signals, later) => {
  const { detectionMs } = timers;

  test('just after the grace period', () => {
    const after = (ms: number) => judge([signals], { grace: graceUntil(now - ms) });
    expect([after(detectionMs - 1), after(detectionMs)]).toEqual(['unchanged', later]);
  });

  test('just after the agent was short of CPU', () => {
    const after = (ms: number) => judge([{ ...signals, starvedUntil: now - ms }]);
    expect([after(detectionMs - 1), after(detectionMs)]).toEqual(['unchanged', later]);
  });
});
