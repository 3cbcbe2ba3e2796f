import { expect, test } from 'vitest';
import { buildCondition } from '../../../../shared/kube/objects.ts';

const previous = [
  { type: 'Applied', status: 'False', reason: 'Old', message: '', lastTransitionTime: 'long ago' },
  { type: 'Ready', status: 'True', reason: 'Old', message: '', lastTransitionTime: 'earlier' },
];

test.each([
  ['only the reason changes', 'Ready', 'True', 'earlier'],
  ['the status changes', 'Ready', 'False', 'now'],
  ['the type is new', 'Scheduled', 'True', 'now'],
])('the transition time when %s', (_, type, status, lastTransitionTime) => {
  const condition = { type, status, reason: 'New', message: 'why', observedGeneration: 3 };
  expect(buildCondition(condition, previous, 'now')).toEqual({ ...condition, lastTransitionTime });
});
