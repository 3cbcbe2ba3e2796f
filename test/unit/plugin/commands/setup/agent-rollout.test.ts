import { expect, test } from 'vitest';
import { evaluateUpgrade } from '../../../../../plugin/commands/setup/agent-rollout.ts';

const labels = (hash: string) => ({ 'controller-revision-hash': hash });
// A rollback gives an earlier revision the highest number.
const revisions = [
  { metadata: { labels: labels('new') }, revision: 10 },
  { metadata: { labels: labels('old') }, revision: 9 },
];
const scheduled = { type: 'PodScheduled', status: 'True' };
const statuses = {
  ready: { conditions: [scheduled, { type: 'Ready', status: 'True' }] },
  down: { conditions: [scheduled] },
  full: { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] },
  bad: { conditions: [scheduled], containerStatuses: [{ state: { waiting: { reason: 'ErrImagePull' } } }] },
};

/** Reads `REVISION-NODE:STATE`. */
function pod(text: string) {
  const [name, state] = text.split(':');
  const [hash, node] = name.split('-');
  const nodeSelectorTerms = [{ matchFields: [{ values: [node] }] }];
  const affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  return {
    metadata: { name, labels: labels(hash) },
    spec: state === 'full' ? { affinity } : { nodeName: node },
    status: statuses[state],
  };
}

function evaluate(pods: string, { hasMadeRoom = false, ...status }: Record<string, unknown> = {}) {
  const daemonSet = { metadata: { generation: 2 }, status: { observedGeneration: 2, ...status } };
  const { problem, inTheWay } = evaluateUpgrade(daemonSet, revisions, pods.split(' ').map(pod), hasMadeRoom);
  return [problem, inTheWay.map(({ metadata }) => metadata.name).join()];
}

test.each([
  ['every pod is new', 'new-a:ready new-b:ready', {}],
  ['a node is down', 'new-a:ready old-b:down new-b:down', {}],
  ['a node has no room for any agent', 'new-a:ready new-b:full', {}],
  ['an old pod stays on a node that was tainted', 'new-a:ready old-b:ready', { numberMisscheduled: 1 }],
])('a rollout has ended when %s', (_, pods, status) => {
  expect(evaluate(pods, status)).toEqual([undefined, '']);
});

test.each([
  ['the controller has not seen the change', 'new-a:ready', { observedGeneration: 1 }, /not rolled out/],
  ['a successor is not made yet', 'new-a:ready old-b:ready', {}, /not rolled out/],
  ['a new pod may still crash', 'old-a:ready new-a:ready', {}, /not rolled out/],
  [
    'the image is bad, and another node is full',
    'old-a:ready new-a:full old-b:ready new-b:bad',
    {},
    /ErrImagePull/,
  ],
  ['the image is bad on one node', 'new-a:ready old-b:ready new-b:bad', {}, /new-b .*ErrImagePull/],
  [
    'making room once did not help',
    'new-a:full old-b:ready new-b:full',
    { hasMadeRoom: true },
    /Unschedulable/,
  ],
])('a rollout waits, and no pod is deleted, while %s', (_, pods, status, problem) => {
  expect(evaluate(pods, status)).toEqual([expect.stringMatching(problem), '']);
});

test('full nodes lose their old pods once the new one has run, and before that only one does', () => {
  const full = 'old-a:ready new-a:full old-b:ready new-b:full';
  expect(evaluate(`${full} new-c:ready`)[1]).toBe('old-a,old-b');
  expect(evaluate(full)[1]).toBe('old-a');
});
