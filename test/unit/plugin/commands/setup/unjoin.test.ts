import { expect, test } from 'vitest';
import { describeLeaving } from '../../../../../plugin/commands/setup/unjoin.ts';
import { web } from '../../../support/manifests.ts';

test('unjoin says where replicas go, or that they have no place', () => {
  const share = (name: string, replicas: number) => ({
    name,
    uid: name,
    replicas,
    workloads: { 'Deployment/web': replicas },
  });
  const placement = {
    metadata: { namespace: 'shop', name: 'web' },
    spec: { manifests: [web], replicas: { mode: 'Divided' } },
    status: { clusters: [share('a', 5), share('b', 4)] },
  };
  const fleet = ['a', 'b'].map((name) => ({ name, uid: name, editNamespaces: ['shop'], state: 'Ready' }));
  expect(describeLeaving(placement, 'a', fleet)).toBe('shop/web: its share of 5 replicas moves to b (+5)');
  expect(describeLeaving(placement, 'a', fleet.slice(0, 1))).toMatch(/is not replaced; no cluster fits/);
});
