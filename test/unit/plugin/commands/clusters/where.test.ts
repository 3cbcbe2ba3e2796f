import { expect, test } from 'vitest';
import { tally } from '../../../../../plugin/commands/clusters/table.ts';
import { clusterFilter } from '../../../../../plugin/commands/clusters/where.ts';

const clusters = [
  ['far', { state: 'Ready', roundTripMs: 1400, heartbeatAgeMs: 1000, kubernetesVersion: 'v1.29.4' }],
  ['near', { state: 'Ready', roundTripMs: 9, heartbeatAgeMs: 0, kubernetesVersion: 'v1.34.3' }],
  ['dark', { state: 'Offline', reason: 'Silent', heartbeatAgeMs: 400_000, agentVersion: '0.1.0' }],
].map(([name, status]) => ({ metadata: { name }, status }));

const namesWhere = (...where: string[]) =>
  clusterFilter({ where })(clusters).kept.map(({ metadata }) => metadata.name);

test.each([
  ['RTT>100ms', ['far']],
  ['RTT<1s', ['near']],
  ['HEARTBEAT>5m', ['dark']],
  ['STATE!=Ready', ['dark']],
  ['STATE=TunnelDown', []],
  ['VERSION~^v1\\.29', ['far']],
  ['AGENT=0.1.0', ['dark']],
])('clusters --where %s', (condition, names) => expect(namesWhere(condition)).toEqual(names));

test.each([
  ['RTT>100', /give a unit/],
  ['STATE=NotReady', /not known to be NotReady/],
  ['STATUS=Offline', /STATE/],
])('%s is refused, as it would match nothing by mistake', (condition, message) =>
  expect(() => namesWhere(condition)).toThrow(message),
);

test('the tally names the worst state first', () => {
  expect(tally(clusters)).toBe('3 clusters: 1 Offline, 2 Ready');
});
