import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import {
  startWithdrawalController,
  withdrawAtStop,
} from '../../../../../agent/hub/controllers/withdrawal.ts';
import { leaseOf } from '../../../../../agent/hub/peers/replica.ts';
import { withdrawStatus } from '../../../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { longAgo, noHub, statusOf, summary } from '../../../support/stored-status.ts';

const log = pino({ enabled: false });

test.each([
  ['Ready', 'Unknown/NoHub UUUU Ready,Unknown', false],
  ['Degraded', 'Unknown/NoHub UUUU Degraded,Unknown', false],
  ['TunnelDown', 'TunnelDown/TunnelDown FUFU TunnelDown,Unknown', true],
  ['APIServerDown', 'APIServerDown/APIServerDown FUUF APIServerDown,Unknown', true],
  ['Offline', 'Offline/Offline FFFU Offline,Unknown', true],
  ['Pending', 'Pending/Pending FFFU Pending', true],
])('with no hub, %s is stored as %s, once', (state, expected, keepsSince) => {
  const withdrawn = withdrawStatus(statusOf(state), noHub, Date.now());
  expect([summary(withdrawn), withdrawn.since === longAgo]).toEqual([expected, keepsSince]);
  expect(withdrawStatus(withdrawn, noHub, Date.now() + 5000)).toEqual(withdrawn);
});

/** A control plane with Ready clusters and conditional writes, each of which takes `writeMs`. */
function startControlPlane(names: string[], writeMs = 0) {
  const clock = new ManualClock();
  const clusters = new Map(
    names.map((name) => [name, { metadata: { name, resourceVersion: 1 }, status: statusOf('Ready') }]),
  );
  const plane = { leases: [], onWrite: (_name: string) => {} };
  const api = fakeApi(async ({ method, path, body }) => {
    if (path.endsWith('/leases')) return { items: plane.leases };
    if (!method) return { items: path.endsWith('/memberclusters') ? [...clusters.values()] : [] };
    const name = path.split('/').at(-2);
    if (writeMs > 0) await sleep(clock, writeMs);
    plane.onWrite(name);
    const { resourceVersion } = clusters.get(name)!.metadata;
    if (body.metadata.resourceVersion !== resourceVersion) throw new FedError('Conflict', 'it has changed');
    clusters.set(name, { metadata: { name, resourceVersion: resourceVersion + 1 }, status: body.status });
  });
  const ready = () => names.filter((name) => clusters.get(name)!.status.state === 'Ready');
  return Object.assign(plane, { clock, clusters, api, ready });
}

describe('a replica that stops', () => {
  const lease = (instanceId: string, resourceVersion: string, draining = false) =>
    leaseOf(
      { name: instanceId, instanceId, address: 'a:1', version: '1', draining },
      { metadata: { resourceVersion } },
    );

  function stop({ api, clock }: ReturnType<typeof startControlPlane>) {
    let isDone = false;
    void withdrawAtStop({ instanceId: 'self' }, api, { clock, log }).then(() => (isDone = true));
    return async (ms: number) => {
      await clock.advance(ms);
      return isDone;
    };
  }

  test.each([
    ['is alone', [lease('self', '1', true)], 0],
    ['stops together with another', [lease('self', '1', true), lease('other', '2', true)], 0],
    ['leaves only a dead replica', [lease('other', '2')], 5000],
  ])('and %s leaves no Ready', async (_, leases, withinMs) => {
    const plane = Object.assign(startControlPlane(['a', 'b']), { leases });
    expect([await stop(plane)(withinMs), plane.ready()]).toEqual([true, []]);
  });

  test.each([
    ['renews its Lease', false, ['a']],
    ['begins to stop too', true, []],
  ])('waits until its successor %s', async (_, draining, ready) => {
    const plane = Object.assign(startControlPlane(['a']), { leases: [lease('other', '2')] });
    const isDoneAfter = stop(plane);
    expect([await isDoneAfter(4000), plane.ready()]).toEqual([false, ['a']]);
    plane.leases = [lease('other', '3', draining)];
    expect([await isDoneAfter(250), plane.ready()]).toEqual([true, ready]);
  });

  test('writes 1,000 clusters to a slow control plane well within the grace period', async () => {
    const names = Array.from({ length: 1000 }, (_, index) => `c-${index}`);
    const plane = startControlPlane(names, 200);
    expect([await stop(plane)(15_000), plane.ready()]).toEqual([true, []]);
  });

  test('writes again after a conflict, and gives up on one refused cluster alone', async () => {
    const plane = startControlPlane(['refused', 'changed', 'plain']);
    plane.onWrite = (name) => {
      if (name === 'refused') throw new FedError('APIError', 'a webhook is down');
      const cluster = plane.clusters.get(name)!;
      if (name === 'changed')
        plane.clusters.set(name, { ...cluster, metadata: { name, resourceVersion: 2 } });
    };
    expect([await stop(plane)(3000), plane.ready()]).toEqual([true, ['refused']]);
  });
});

test.each([
  ['is out of reach and late with its Lease', true, true, ['ours', 'next-of-third']],
  ['is only out of reach', true, false, ['ours', 'next-ours', 'next-of-third']],
  ['is only late with its Lease', false, true, ['ours', 'next-ours', 'next-of-third']],
])(
  'when another replica %s, the stored Ready stays for the right clusters',
  async (_, isUnheard, isLate, ready) => {
    const [self, lost, third] = ['self', 'lost', 'third'].map((instanceId) => ({ instanceId }));
    const rankings = { ours: [self, lost], 'next-ours': [lost, self], 'next-of-third': [lost, third, self] };
    const plane = startControlPlane(Object.keys(rankings));
    const membership = {
      holdsLease: true,
      others: [lost, third],
      ranking: (key: string) => rankings[key],
      isSelf: (replica) => replica === self,
      isLate: (replica) => isLate && replica === lost,
    };
    const linkTo = (replica) => ({ unreachableSince: isUnheard && replica === lost ? 0 : undefined });
    using life = new Scope();
    startWithdrawalController({
      api: plane.api,
      peers: { linkTo },
      membership,
      clock: plane.clock,
      log,
      signal: life.signal,
    });
    await plane.clock.advance(1000);
    expect(plane.ready()).toEqual(ready);
  },
);
