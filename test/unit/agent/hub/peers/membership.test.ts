import fc from 'fast-check';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Membership, rankReplicas } from '../../../../../agent/hub/peers/membership.ts';
import { renewEveryMs, termMs } from '../../../../../agent/hub/peers/replica.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const clusters = Array.from({ length: 60 }, (_, index) => `cluster-${index}`);

test('a replica that leaves moves its own clusters, each to its standby, and no others', () => {
  const replicas = fc.uniqueArray(fc.string({ minLength: 1 }), { minLength: 2, maxLength: 8 });
  const property = fc.property(replicas, (names) => {
    const all = names.map((name) => ({ name }));
    for (const cluster of clusters) {
      const before = rankReplicas(all, cluster);
      expect(rankReplicas(all.slice(1).reverse(), cluster)).toEqual(before.filter((one) => one !== all[0]));
    }
  });
  fc.assert(property, { seed: 6, numRuns: 50 });
});

/** Replicas over one store of Leases with conditional writes, from which each can be cut off. */
function startReplicas() {
  const [clock, leases, stop] = [new ManualClock(), new Map(), new AbortController()];
  onTestFinished(() => stop.abort());
  let [version, runs] = [0, 0];
  function serve({ method = 'GET', path, body }) {
    if (method === 'GET') return { items: [...leases.values()] };
    const name = body.metadata?.name ?? path.split('/').at(-1);
    if (
      (body.metadata ?? body.preconditions).resourceVersion !== leases.get(name)?.metadata.resourceVersion
    ) {
      throw new FedError('Conflict', 'it has changed');
    }
    if (method === 'DELETE') return leases.delete(name);
    leases.set(name, { ...body, metadata: { ...body.metadata, resourceVersion: `${++version}` } });
    return leases.get(name);
  }
  function add(name: string) {
    const replica = { isCut: false, error: undefined, failedAt: [] };
    const json = async (request) => {
      if (!replica.isCut) return serve(request);
      replica.failedAt.push(clock.now());
      throw new FedError('Unreachable', 'cut off');
    };
    const self = { name, instanceId: `${runs++}`, address: 'a:1', version: '1', draining: false };
    const membership = new Membership(self, fakeApi(json), {
      clock,
      log: pino({ enabled: false }),
      signal: stop.signal,
    });
    membership.run(async () => {}, stop.signal).catch((error) => (replica.error = error));
    return Object.assign(replica, { membership });
  }
  return { clock, leases, add };
}

test('after any starts, cuts and returns, each cluster has exactly one owner that holds its Lease', async () => {
  const step = fc.tuple(fc.constantFrom('start', 'cut', 'cut', 'heal'), fc.nat(), fc.nat(15_000));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 8 }), async (steps) => {
    const { clock, add } = startReplicas();
    const replicas = [add('first')];
    for (const [action, which, ms] of steps) {
      if (action === 'start') replicas.push(add(`hub-${replicas.length}`));
      else replicas[which % replicas.length]!.isCut = action === 'cut';
      await clock.advance(ms);
    }
    replicas[0]!.isCut = false;
    await clock.advance(termMs + 3 * renewEveryMs);
    const confirmed = replicas.filter(({ membership }) => membership.holdsLease);
    expect(confirmed).toEqual(replicas.filter(({ isCut }) => !isCut));
    for (const cluster of clusters)
      expect(confirmed.filter(({ membership }) => membership.owns(cluster))).toHaveLength(1);
  });
  await fc.assert(property, { seed: 6, numRuns: 40 });
});

test('Leases get a full term when the control plane returns', async () => {
  const { clock, leases, add } = startReplicas();
  const [a, b] = [add('a'), add('b')];
  await clock.advance(2 * renewEveryMs);
  a.isCut = b.isCut = true;
  await clock.advance(10 * termMs);
  a.isCut = false;
  await clock.advance(termMs - renewEveryMs);
  expect(leases.size).toBe(2);
  await clock.advance(3 * renewEveryMs);
  expect([...leases.keys()]).toEqual(['replica-a']);
});

test('failed renewals are retried within half a second, at varying intervals', async () => {
  const { clock, add } = startReplicas();
  const a = add('a');
  await clock.advance(renewEveryMs);
  a.isCut = true;
  await clock.advance(10 * termMs);
  const gaps = a.failedAt.slice(1).map((at, index) => at - a.failedAt[index]);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(500);
  expect(Math.min(...gaps)).toBeGreaterThanOrEqual(250);
  expect(Math.max(...gaps) - Math.min(...gaps)).toBeGreaterThan(100);
});

test('a replica that was taken out of the membership gives up everything before it returns', async () => {
  const { clock, add } = startReplicas();
  const [, b] = [add('a'), add('b')];
  await clock.advance(2 * renewEveryMs);
  b.isCut = true;
  await clock.advance(2 * termMs);
  const shares: number[] = [];
  b.membership.changes.listen(
    () => shares.push(clusters.filter((name) => b.membership.owns(name)).length),
    new AbortController().signal,
  );
  b.isCut = false;
  await clock.advance(renewEveryMs);
  expect([shares[0], shares.at(-1)! > 0]).toEqual([0, true]);
});

test('of two processes with one name, the older stops', async () => {
  const { clock, add } = startReplicas();
  const older = add('a');
  await clock.advance(renewEveryMs);
  const newer = add('a');
  await clock.advance(2 * renewEveryMs);
  expect([older.error?.code, newer.error]).toEqual(['NameTaken', undefined]);
});
