import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { compareAnswer, verdictOf } from '../../../../../plugin/commands/diff/comparison.ts';
import { renderEvolution, renderEvolutionJson } from '../../../../../plugin/commands/diff/render.ts';
import { compareWithPast, verdictOverTime } from '../../../../../plugin/commands/diff/since.ts';
import { ClusterColumns } from '../../../../../plugin/output/cluster-columns.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import type { Answer, ClusterAnswer } from '../../../../../shared/fleet/answer.ts';
import { answerOf, fresh, missing, past, pastMoment, stale } from '../../../support/answers.ts';

function service(
  cluster: string,
  app: string,
  { uid = cluster, nodePort = 30_000, clusterIP = '10.0.0.1' } = {},
) {
  const spec = {
    type: 'NodePort',
    selector: { app },
    clusterIP,
    ports: [{ port: 80, nodePort }],
  };
  const metadata = { name: 'web', uid, resourceVersion: `${Math.random()}` };
  const object = { apiVersion: 'v1', kind: 'Service', metadata, spec, status: { noise: metadata } };
  return fresh(cluster, [{ rows: [{ object }] }]);
}
function pod(cluster: string, nodeName: string) {
  const metadata = { name: 'web', uid: cluster };
  return fresh(cluster, [
    { rows: [{ object: { apiVersion: 'v1', kind: 'Pod', metadata, spec: { nodeName } } }] },
  ]);
}
const [a1, a2, b1, b2] = await Promise.all(
  ['a1', 'a2', 'b1', 'b2'].map(([name, v]) => service(name!, `v${v}`)),
);
const [noA, noB] = [await fresh('a', []), await fresh('b', [])];

const evolve = (before: ClusterAnswer[], after: ClusterAnswer[], hidden = 0) =>
  compareWithPast(answerOf(...before), { ...answerOf(...after), hidden }, Date.parse(pastMoment));

function codeOf(evolution: ReturnType<typeof evolve>): number {
  const coverage = { ...evolution, action: 'read' } as const;
  return conclude({ coverage, findings: verdictOverTime(evolution, 'svc/web') }).code;
}

test.each<[string, ClusterAnswer[], ClusterAnswer[], number]>([
  ['nothing changed, though the clusters differ', [past(a1), past(b2)], [await service('a', 'v1'), b2], 0],
  ['one never had it', [past(a1), past(noB)], [a1, noB], 0],
  ['one changed', [past(a1), past(b1)], [a1, b2], 4],
  ['it was created', [past(noA)], [a1], 4],
  ['it was deleted', [past(a1)], [noA], 4],
  ['it was made again, just as it was', [past(a1)], [await service('a', 'v1', { uid: 'new' })], 4],
  ['its node port changed', [past(a1)], [await service('a', 'v1', { nodePort: 30_001 })], 4],
  ['one changed, and one is missing', [past(a1), past(b1)], [a2, missing('b', 'Offline')], 4],
  ['one is missing now', [past(a1), past(b1)], [a1, missing('b', 'Offline')], 3],
  ['one is stale now', [past(a1), past(b1)], [a1, stale(b1)], 3],
  ['one was in a gap', [past(a1), past(b1, 60)], [a1, b1], 3],
  ['one differs from before its gap', [past(a1), past(b1, 60)], [a1, b2], 3],
  ['one had not joined', [past(a1), past(missing('b', 'NotJoined'))], [a1, b1], 3],
  ['one left between the two reads', [past(a1), past(b1)], [a1], 3],
  ['it is absent, and one was in a gap', [past(noA), past(noB, 60)], [noA, noB], 3],
  ['none had it at either time', [past(noA)], [noA], 1],
  ['there is no history', [past(missing('a', 'NotRemembered'))], [a1], 1],
])('--since, when %s', (_, before, after, code) => {
  const evolution = evolve(before, after);
  expect([codeOf(evolution), evolution.result === 'same']).toEqual([code, code === 0]);
});

test('--since proves no sameness while a cluster is hidden', () => {
  expect(codeOf(evolve([past(a1)], [a1], 1))).toBe(3);
});

test('the same change in many clusters is shown once', async () => {
  const [c1, d1] = [await service('c', 'v1'), await service('d', 'v1')];
  const evolution = evolve(
    [past(a1), past(b1, 300), past(c1), past(d1), past(missing('e', 'NotJoined'))],
    [a2, b2, await fresh('c', []), d1, await service('e', 'v2')],
  );
  const printed = await text(Readable.from(renderEvolution(evolution, new ClusterColumns({}))));
  expect(printed.replaceAll(/ +/g, ' ').split('\n')).toEqual([
    'GROUP CHANGE CLUSTERS STALE',
    'A modified a',
    'A modified b 5m',
    'B deleted c',
    'C unchanged d',
    '<unknown> <unknown> e',
    '',
    'A: .spec.selector.app',
    ' 2027-01-02T10:00:00Z v1',
    ' now v2',
    '',
  ]);
  expect(JSON.parse(renderEvolutionJson(evolution)).changes[0]).toEqual({
    type: 'modified',
    clusters: ['a', 'b'],
    stale: ['b'],
    fields: [{ path: '.spec.selector.app', before: { value: 'v1' }, after: { value: 'v2' } }],
  });
});

test('the earlier value comes first, also before a text of several lines', async () => {
  const note = (data: object) =>
    fresh('a', [
      { rows: [{ object: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data } }] },
    ]);
  const evolution = evolve([past(await note({}))], [await note({ text: 'x\ny' })]);
  const printed = await text(Readable.from(renderEvolution(evolution, new ClusterColumns({}))));
  expect(printed).toMatch(/Z +<unset>\n +now +x\n +y\n$/);
});

test.each<[string, Answer, number]>([
  ['they were the same', answerOf(past(a1), past(b1)), 0],
  ['they differed', answerOf(past(a1), past(b2)), 4],
  ['one lacked it', answerOf(past(a1), past(noB)), 4],
  ['one was in a gap', answerOf(past(a1), past(b1, 60)), 3],
  ['one differed before its gap', answerOf(past(a1), past(b2, 60)), 3],
  ['node ports differed', answerOf(past(a1), past(await service('b', 'v1', { nodePort: 30_001 }))), 3],
  ['cluster IPs differed', answerOf(past(a1), past(await service('b', 'v1', { clusterIP: '10.0.0.2' }))), 3],
  [
    'more than cluster IPs differed',
    answerOf(past(a1), past(await service('b', 'v2', { clusterIP: '10.0.0.2' }))),
    4,
  ],
  ['pods had different nodes', answerOf(past(await pod('a', 'x')), past(await pod('b', 'y'))), 3],
  ['pods had one node', answerOf(past(await pod('a', 'x')), past(await pod('b', 'x'))), 0],
])('--at, when %s', (_, answer, code) => {
  const findings = verdictOf(compareAnswer(answer), 'svc/web');
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  expect(conclude({ coverage: { clusters, hidden: 0, action: 'read' }, findings }).code).toBe(code);
});
