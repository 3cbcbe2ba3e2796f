import { describe, expect, test, vi } from 'vitest';
import { planProfile, ProfileWriter } from '../../../../../agent/hub/controllers/profiles.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const member = (state = 'Ready', uid = 'u1') => ({ uid, state, kubernetesVersion: 'v1.34.3' });

/** The profile once the plan has nothing more to write. */
function settled(facts, name = 'eu-1') {
  const created = planProfile(name, facts, undefined, 'then').body;
  const { status } = planProfile(name, facts, created, 'then').body;
  return { ...created, metadata: { ...created.metadata, resourceVersion: '1' }, status };
}

test.each([
  ['Ready', 'True', 'True'],
  ['Degraded', 'True', 'True'],
  ['TunnelDown', 'True', 'True'],
  ['APIServerDown', 'False', 'True'],
  ['Offline', 'Unknown', 'True'],
  ['Unknown', 'Unknown', 'True'],
  ['Pending', 'Unknown', 'False'],
])('%s is ControlPlaneHealthy=%s and Joined=%s', (state, healthy, joined) => {
  expect(settled(member(state)).status.conditions).toMatchObject([
    { type: 'ControlPlaneHealthy', status: healthy, reason: state },
    { type: 'Joined', status: joined },
  ]);
});

test("a change keeps another's condition, and the time of a condition that still holds", () => {
  const stored = settled(member());
  stored.status.conditions.unshift({ type: 'Audited', status: 'True', lastTransitionTime: 'long ago' });
  const { metadata, status } = planProfile('eu-1', member('Offline'), stored, 'now').body;
  expect(metadata).toEqual({ resourceVersion: '1' });
  expect(status.conditions.map(({ lastTransitionTime }) => lastTransitionTime)).toEqual([
    'long ago',
    'now',
    'then',
  ]);
});

test('a name that is joined anew passes its profile to the new MemberCluster', () => {
  const { metadata } = planProfile('eu-1', member('Pending', 'u2'), settled(member()), 'now').body;
  expect(metadata.ownerReferences).toMatchObject([{ kind: 'MemberCluster', uid: 'u2' }]);
});

test('a profile that a finalizer holds after an unjoin claims nothing', () => {
  const stored = settled(member());
  stored.metadata.deletionTimestamp = 'now';
  const { conditions } = planProfile('eu-1', undefined, stored, 'now').body.status;
  expect(conditions.map(({ status }) => status)).toEqual(['Unknown', 'False']);
});

describe('the writer', () => {
  function start(names: string[]) {
    const entryOf = (name: string) => {
      const cluster = { isConfirmed: true, status: member(), object: { metadata: { uid: 'u1' } } };
      return [name, { health: cluster }] as const;
    };
    const entries = new Map(names.map(entryOf));
    const membership = { holdsLease: true, owns: (name: string) => name !== 'theirs' };
    const json = vi.fn<(request) => Promise<object>>(async ({ path }) =>
      settled(member(), path.split('/').at(-2)),
    );
    const log = { warn: vi.fn<() => void>(), info: () => {} };
    const clock = new ManualClock();
    const { signal } = new AbortController();
    const writer = new ProfileWriter(
      { api: { json }, fleet: { entries }, membership },
      { clock, log, signal },
    );
    for (const name of names) writer.stored.set(name, settled(member(), name));
    async function run(seconds: number) {
      for (let second = 0; second < seconds; second++) {
        await writer.round();
        await clock.advance(1000);
      }
    }
    return { writer, entries, membership, json, log, run };
  }

  test('an idle fleet of 1,000 costs no request, and one change costs one', async () => {
    const { entries, json, run } = start(Array.from({ length: 1000 }, (_, index) => `c-${index}`));
    await run(100);
    expect(json).not.toHaveBeenCalled();
    entries.get('c-7').health.status = member('APIServerDown');
    json.mockImplementation(async () => settled(member('APIServerDown'), 'c-7'));
    await run(100);
    expect(json.mock.calls).toMatchObject([[{ path: expect.stringMatching(/c-7\/status$/) }]]);
  });

  test('a replica writes only what it owns, and nothing while its Lease has lapsed', async () => {
    const { writer, entries, membership, json, run } = start(['mine', 'theirs']);
    entries.clear();
    membership.holdsLease = false;
    await run(2);
    expect(json).not.toHaveBeenCalled();
    membership.holdsLease = true;
    await writer.round();
    expect(json.mock.calls).toMatchObject([[{ method: 'DELETE', path: expect.stringMatching(/mine$/) }]]);
  });

  test('a write that keeps being refused is logged once, and tried ever more rarely', async () => {
    const { writer, json, log, run } = start(['eu-1']);
    writer.stored.clear();
    json.mockRejectedValue(new FedError('Forbidden', 'a webhook says no'));
    await run(130);
    expect(json).toHaveBeenCalledTimes(8);
    expect(log.warn).toHaveBeenCalledOnce();
  });
});
