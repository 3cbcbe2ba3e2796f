import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { History } from '../../../../../agent/hub/health/history.ts';
import { maxHistory, type StateChange } from '../../../../../shared/api/member-cluster.ts';

const change = (state: StateChange['state'], reason: string = state) => ({ state, reason, message: 'why' });
const statesOf = (history: History) => history.changes.map(({ state }) => state);

test('a hub takes over a stored history, and later sees its own write', () => {
  let stored = [{ ...change('Ready'), at: new Date(1000).toISOString() }];
  const history = new History(() => stored);
  history.record(change('Ready'), 2000);
  history.record(change('Offline'), 3000);
  expect(statesOf(history)).toEqual(['Ready', 'Offline']);
  stored = history.changes;
  expect(statesOf(history)).toEqual(['Ready', 'Offline']);
});

test('the clock is behind that of the hub before', () => {
  const history = new History(() => [{ ...change('Ready'), at: new Date(9000).toISOString() }]);
  history.record(change('Unknown'), 0);
  expect(history.changes.map(({ at }) => Date.parse(at))).toEqual([9000, 9001]);
});

test('the reason changes within an outage, and within Degraded', () => {
  const history = new History(() => []);
  for (const state of ['TunnelDown', 'Degraded'] as const)
    for (const reason of ['A', 'B']) history.record(change(state, reason), 0);
  expect(statesOf(history)).toEqual(['TunnelDown', 'Degraded', 'Degraded']);
});

test('a cluster flaps for ever with long messages, and the CRD still takes its status', () => {
  const history = new History(() => []);
  for (let n = 1; n <= 500; n++)
    history.record({ ...change(n % 2 ? 'Ready' : 'Offline'), message: 'x'.repeat(5000) }, n);
  expect(history.changes).toHaveLength(maxHistory);
  expect(Date.parse(history.newest!.at)).toBe(500);
  expect(JSON.stringify(history.changes).length).toBeLessThan(15_000);
  const { schema } = parse(readFileSync('manifests/hub/crd.yaml', 'utf8')).spec.versions[0];
  expect(schema.openAPIV3Schema.properties.status.properties.history.maxItems).toBe(maxHistory);
});
