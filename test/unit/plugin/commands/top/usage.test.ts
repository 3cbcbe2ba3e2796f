import { expect, test } from 'vitest';
import type { SelectedFleet } from '../../../../../plugin/client/fleet/selected-fleet.ts';
import { readPods } from '../../../../../plugin/commands/top/usage.ts';
import { runTop } from '../../../../../plugin/commands/top/run.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { proveUnserved } from '../../../../../shared/fleet/absence.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import { parseNanos } from '../../../../../shared/kube/quantity.ts';
import { answerOf, fresh, missing } from '../../../support/answers.ts';

test.each([
  ['1n', 1n],
  ['700m', 700_000_000n],
  ['1.5Ki', 1536n * 10n ** 9n],
  ['12e-3', 12_000_000n],
  ['1E', 10n ** 27n],
  ['.1n', 1n],
  ['-2u', -2000n],
  ['9007199254740993', 9_007_199_254_740_993n * 10n ** 9n],
  ['1e999999999', undefined],
  ['1KB', undefined],
])('the quantity %s is read exactly', (text, nanos) => {
  expect(parseNanos(text)).toBe(nanos);
});

/** Reads from a fleet that gives these answers in turn. */
async function read(...answers: Answer[]) {
  const fleet = { list: async () => answers.shift() } as unknown as SelectedFleet;
  const { answer, consumers } = await readPods(fleet, {
    targets: [{ resource: 'pods', names: [] }],
    timeoutMs: 1000,
  });
  return { coverages: answer.clusters.map(({ coverage }) => coverage), consumers };
}

function using(cluster: string, cpu: unknown) {
  const object = { metadata: { name: 'web' }, containers: [{ name: 'app', usage: { cpu, memory: '1Ki' } }] };
  return fresh(cluster, [{ rows: [{ object }] }]);
}

test.each(['lots', '-1m', 5])('a cluster that reports a usage of %s is missing', async (cpu) => {
  const { coverages, consumers } = await read(answerOf(await using('bad', cpu), await using('good', '1m')));
  expect(coverages.map(({ state }) => state)).toEqual(['missing', 'fresh']);
  expect(consumers.map(({ cluster }) => cluster)).toEqual(['good']);
});

test.each([
  ['fail', answerOf(missing('a', 'Timeout')), 'Timeout'],
  ['are hidden', { clusters: [], hidden: 1 }, 'Forbidden'],
])('no metrics do not mean no pods if the pods %s', async (_, pods, reason) => {
  expect((await read(answerOf(await fresh('a', [])), pods)).coverages).toMatchObject([
    { state: 'missing', reason },
  ]);
});

test('a metrics API that failed discovery is called down, and its name is not doubted', async () => {
  const catalogue = { resources: [], failedGroups: ['metrics.k8s.io'] };
  const { message } = await Promise.resolve()
    .then(() => proveUnserved(catalogue, 'pods.metrics.k8s.io', []))
    .then(
      () => expect.unreachable(),
      (error) => FedError.from(error),
    );
  const { coverages } = await read(answerOf(missing('a', 'DiscoveryFailed', message)));
  expect(coverages[0].message).toContain('is registered, but down');
});

test.each([
  [['deploy'], {}, 'either pods or nodes'],
  [['pods,nodes'], {}, 'either pods or nodes'],
  [['nodes'], { containers: true }, '--containers does not go with top nodes'],
  [['pods'], { showCapacity: true }, '--show-capacity does not go with top pods'],
  [['pod', 'web'], { allNamespaces: true }, 'a name and -A'],
])('top %s with %o is refused before any cluster is asked', async (operands, flags, message) => {
  await expect(runTop({ sortBy: 'cpu', timeout: '1s', ...flags }, operands)).rejects.toThrow(message);
});
