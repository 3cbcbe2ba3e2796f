import { describe, expect, test } from 'vitest';
import { evaluatePlacement } from '../../../../../plugin/commands/placement/health.ts';
import { rebalanceAnnotation } from '../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../shared/base/errors.ts';

describe('a stored Ready', () => {
  const ready = {
    metadata: { name: 'web', generation: 2 },
    status: {
      observedGeneration: 2,
      clusters: [{ name: 'eu-1', replicas: 1, readyReplicas: 1, applied: true }],
      conditions: ['Scheduled', 'Applied', 'Ready'].map((type) => ({ type, status: 'True' })),
    },
  };
  const seen = (state: string) => [{ metadata: { name: 'eu-1' }, status: { state } }];

  test.each([
    ['a hub sees its cluster', {}, seen('Ready'), 'Ready', false],
    ['the spec is newer', { generation: 3 }, seen('Ready'), 'Pending', false],
    ['a rebalance is due', { annotations: { [rebalanceAnnotation]: 'x' } }, seen('Ready'), 'Pending', false],
    ['the tunnel has just broken', {}, seen('TunnelDown'), 'Stale', true],
    ['the hub is down', {}, new FedError('HubDown', 'down'), 'Unknown', true],
  ])('while %s', (_, metadata, live, state, isStale) => {
    const health = evaluatePlacement({ ...ready, metadata: { ...ready.metadata, ...metadata } }, live);
    expect([health.state, Boolean(health.clusters[0].stale)]).toEqual([state, isStale]);
  });

  test('that was withdrawn is not current, though a new hub already answers', () => {
    const conditions = [{ type: 'Ready', status: 'Unknown', reason: 'NoHub' }];
    const health = evaluatePlacement({ ...ready, status: { ...ready.status, conditions } }, seen('Ready'));
    expect([health.state, health.clusters[0].stale]).toEqual(['Unknown', true]);
  });
});
