import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';

const { spec } = parse(
  readFileSync(new URL('../../manifests/member/daemonset.yaml', import.meta.url), 'utf8'),
);

// The controller keeps one timer for a DaemonSet, and during a surge sets no new one for a pod that became ready later.
test("a rollout of the agent does not depend on the controller's timer for minReadySeconds", () => {
  expect(spec.minReadySeconds).toBeUndefined();
});

test('a new agent has run for 5 s before it counts as ready, though its first probe may come just before the second', () => {
  const { successThreshold, periodSeconds } = spec.template.spec.containers[0].readinessProbe;
  expect((successThreshold - 2) * periodSeconds).toBeGreaterThanOrEqual(5);
});
