import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { discover } from '../../../../shared/member/discovery.ts';
import { ManualClock } from '../../support/manual-clock.ts';

/** A number is a status with no body. Any other path is not found. */
function discoverFrom(answers: Record<string, object | number>) {
  async function request({ path }: { path: string }) {
    const answer = answers[path] ?? 404;
    const [status, text] = typeof answer === 'number' ? [answer, ''] : [200, JSON.stringify(answer)];
    return { status, headers: {}, body: Readable.from([Buffer.from(text)]) };
  }
  const { signal } = new AbortController();
  return discover({ api: { request } as never, clock: new ManualClock(), timeoutMs: 1000, signal });
}

const pods = { kind: 'Pod', namespaced: true, shortNames: ['po'], categories: ['all'] };
const widgets = { kind: 'Widget', namespaced: false };
const widgetsIn = (version: string, singular: string) => ({
  ...widgets,
  group: 'example.com',
  version,
  plural: 'widgets',
  singular,
  shortNames: [],
  categories: [],
});

/** A server before Kubernetes 1.27 lists the resources of each group and version apart. */
const olderServer = {
  '/api': { kind: 'APIVersions', versions: ['v1'] },
  '/apis': {
    kind: 'APIGroupList',
    groups: [
      { name: 'example.com', versions: [{ version: 'v2' }, { version: 'v1' }] },
      { name: 'metrics.k8s.io', versions: [{ version: 'v1beta1' }] },
    ],
  },
  '/api/v1': {
    resources: [
      { ...pods, name: 'pods', singularName: '', verbs: ['list'] },
      { name: 'pods/log', kind: 'Pod', namespaced: true },
    ],
  },
  '/apis/example.com/v2': { resources: [{ ...widgets, name: 'widgets', singularName: 'widget' }] },
  '/apis/example.com/v1': { resources: [{ ...widgets, name: 'widgets' }] },
  '/apis/metrics.k8s.io/v1beta1': { resources: null },
};
const served = [
  { ...pods, group: '', version: 'v1', plural: 'pods', singular: '' },
  widgetsIn('v2', 'widget'),
  widgetsIn('v1', ''),
];

test('an older server gives every version of every resource in its order, and no subresource', async () => {
  expect(await discoverFrom(olderServer)).toEqual({ resources: served, failedGroups: [] });
});

test.each([403, 404, 500, 503])(
  'a group that answers %i has failed, and the others count',
  async (status) => {
    const catalogue = await discoverFrom({ ...olderServer, '/apis/metrics.k8s.io/v1beta1': status });
    expect(catalogue).toEqual({ resources: served, failedGroups: ['metrics.k8s.io'] });
  },
);

test.each([
  ['/api/v1', 401, 'Unauthorized'],
  ['/apis', 404, 'DiscoveryFailed'],
  ['/apis', { kind: 'Status' }, 'DiscoveryFailed'],
])('the whole discovery fails if %s answers %j', async (path, answer, code) => {
  await expect(discoverFrom({ ...olderServer, [path]: answer })).rejects.toMatchObject({ code });
});
