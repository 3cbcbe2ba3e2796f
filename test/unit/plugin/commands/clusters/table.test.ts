import { expect, test } from 'vitest';
import { problemsFirst, tabulateClusters } from '../../../../../plugin/commands/clusters/table.ts';

test('clusters with problems come first', () => {
  const cluster = (name: string, status: object) => ({
    metadata: { name },
    status: { since: '2030-01-01T00:00:00Z', nodes: [], ...status },
  });
  const clusters = [
    cluster('a', { state: 'Ready', heartbeatAgeMs: 1200, roundTripMs: 0.4, kubernetesVersion: 'v1.34.0' }),
    cluster('b', { state: 'Degraded', reason: 'HeartbeatLost' }),
    cluster('c', { state: 'Offline', reason: 'Silent' }),
  ] as Parameters<typeof tabulateClusters>[0];
  expect(tabulateClusters(clusters.sort(problemsFirst), {}, Date.parse('2030-01-01T00:20:00Z'))).toEqual([
    ['CLUSTER', 'STATE', 'HEARTBEAT', 'RTT', 'VERSION', 'SINCE', 'REASON'],
    ['c', 'Offline', '<none>', '<none>', '<none>', '20m', 'Silent'],
    ['b', 'Degraded', '<none>', '<none>', '<none>', '20m', 'HeartbeatLost'],
    ['a', 'Ready', '1s', '1ms', 'v1.34.0', '20m', '<none>'],
  ]);
});

test('an agent that is behind adds a column, which moves no cell of one word, and which a watch lacks', () => {
  const status = { state: 'Ready', message: 'all is well', agentVersion: '0.1.0', agentBehind: true };
  const clusters = [{ metadata: { name: 'a' }, status }] as Parameters<typeof tabulateClusters>[0];
  const endsOf = (flags: object) => tabulateClusters(clusters, flags).map((row) => row.slice(-3).join());
  expect(endsOf({})).toEqual(['SINCE,REASON,BEHIND', '<none>,<none>,0.1.0']);
  expect(endsOf({ output: 'wide' })).toEqual(['OWNER,BEHIND,MESSAGE', '<none>,0.1.0,all is well']);
  expect(endsOf({ watch: true })[0]).toBe('VERSION,SINCE,REASON');
});
