import { expect, test } from 'vitest';
import { findAmbiguity, resolveResource } from '../../../../shared/member/resolve-resource.ts';

const resource = (plural: string, group: string, version = 'v1', shortNames: string[] = []) => ({
  plural,
  group,
  version,
  shortNames,
  singular: plural.slice(0, -1),
  kind: plural.slice(0, -1),
  namespaced: true,
  categories: [],
});
const catalogue = {
  failedGroups: [],
  resources: [
    resource('pods', ''),
    resource('events', ''),
    resource('services', '', 'v1', ['svc']),
    resource('events', 'events.k8s.io'),
    resource('pods', 'metrics.k8s.io'),
    resource('services', 'serving.knative.dev'),
    resource('doors', 'a.example', 'v1', ['d']),
    resource('doors', 'a.example', 'v1beta1', ['d']),
    resource('doors', 'a.example.org'),
    resource('drains', 'c.example', 'v1', ['d']),
  ],
};

test.each([
  ['doors', 'doors.a.example', 'doors.a.example.org'],
  ['Door', 'doors.a.example', 'doors.a.example.org'],
  ['doors.a', 'doors.a.example', 'doors.a.example.org'],
  ['d', 'doors.a.example', 'drains.c.example'],
  ['services', 'services.v1.', 'services.serving.knative.dev'],
])('%s means two kinds, each of which has a name of its own', (typed, read, other) => {
  expect(findAmbiguity(catalogue, typed)).toEqual({ typed, read, others: [other] });
  expect(resolveResource(catalogue, read)).toBe(resolveResource(catalogue, typed));
  for (const name of [read, other]) {
    expect(resolveResource(catalogue, name)).toBeDefined();
    expect(findAmbiguity(catalogue, name)).toBeUndefined();
  }
});

test.each(['pods', 'events', 'svc', 'drains', 'absent'])('%s means one kind at most', (typed) => {
  expect(findAmbiguity(catalogue, typed)).toBeUndefined();
});
