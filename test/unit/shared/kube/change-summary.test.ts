import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { summarizeChange, summaryLimits } from '../../../../shared/kube/change-summary.ts';
import { fingerprintOf, formatPath } from '../../../../shared/kube/compare-fields.ts';
import type { KubeObject } from '../../../../shared/kube/objects.ts';

const [earlier, later] = ['2027-01-02T10:00:00Z', '2027-01-02T10:00:05Z'];

function object(rest: object, metadata: object = {}, type = 'apps/v1 Deployment'): KubeObject {
  const [apiVersion, kind] = type.split(' ');
  return { apiVersion, kind, metadata: { name: 'web', ...metadata }, ...rest };
}

const withContainers = (...containers: object[]) => ({ spec: { template: { spec: { containers } } } });

function fieldsOf(before: KubeObject, after: KubeObject) {
  return summarizeChange(before, after)?.fields?.map(({ path, from, to }) => [formatPath(path), from, to]);
}

describe('what counts as a change', () => {
  const condition = (lastHeartbeatTime: unknown) => ({
    status: { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime }] },
  });

  test('timestamps alone are none', () => {
    const managedFields = [{ manager: 'kubelet', time: later }];
    const [lease, event] = ['coordination.k8s.io/v1 Lease', 'v1 Event'];
    const pairs = [
      [object(condition(earlier), { resourceVersion: '1' }), object(condition(later), { managedFields })],
      [
        object({ spec: { renewTime: earlier } }, {}, lease),
        object({ spec: { renewTime: later } }, {}, lease),
      ],
      [object({ lastTimestamp: earlier }, {}, event), object({ lastTimestamp: later }, {}, event)],
    ] as const;
    for (const [before, after] of pairs) expect(summarizeChange(before, after)).toBeUndefined();
  });

  test('a time that is new, or is not in the status, is one', () => {
    const restarted = (at: string) => object({ spec: { template: { metadata: { annotations: { at } } } } });
    expect(fieldsOf(restarted(earlier), restarted(later))).toHaveLength(1);
    expect(fieldsOf(object({}), object({}, { deletionTimestamp: later }))).toHaveLength(1);
    expect(fieldsOf(object(condition(null)), object(condition(later)))).toEqual([
      ['.status.conditions[type=Ready].lastHeartbeatTime', null, later],
    ]);
    expect(
      fieldsOf(object({ spec: { renewTime: earlier } }), object({ spec: { renewTime: later } })),
    ).toHaveLength(1);
  });

  test('bookkeeping is recorded, but is never news', () => {
    const annotations = {
      'deployment.kubernetes.io/revision': '2',
      'kubectl.kubernetes.io/last-applied-configuration': '{"password":"x"}',
    };
    const before = object({ spec: { replicas: 1 }, status: { observedGeneration: 1 } }, { generation: 1 });
    const after = (spec: object, status: object) =>
      object({ spec, status: { observedGeneration: 2, ...status } }, { generation: 2, annotations });
    expect(summarizeChange(before, after({ replicas: 1 }, {}))).toMatchObject({ isStatus: true, fields: [] });
    expect(summarizeChange(before, after({ replicas: 1 }, { ready: 1 }))).toMatchObject({
      isStatus: true,
      fields: [{ path: ['status', 'ready'], to: 1 }],
    });
    expect(summarizeChange(before, after({ replicas: 2 }, { ready: 1 }))).toEqual({
      type: 'modified',
      fields: [{ path: ['spec', 'replicas'], from: 1, to: 2 }],
    });
  });

  test('the labels from before are kept only if they changed', () => {
    const labels = { app: 'web' };
    expect(summarizeChange(object({}), object({}, { labels }))?.oldLabels).toEqual({});
    expect(summarizeChange(object({}, { labels }), object({}))?.oldLabels).toEqual(labels);
    expect(
      summarizeChange(object({}, { labels }), object({ spec: {} }, { labels }))?.oldLabels,
    ).toBeUndefined();
  });

  test('any two specs that differ give a summary with a field, of bounded size', () => {
    const property = fc.property(fc.jsonValue(), fc.jsonValue(), (a, b) => {
      const summary = summarizeChange(object({ spec: a }), object({ spec: b }));
      expect(summary?.fields?.[0] === undefined).toBe(fingerprintOf(a) === fingerprintOf(b));
      expect(stringifyJson(summary ?? {}).length).toBeLessThan(5000);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('a large change', () => {
  test('of a status, words and counts are kept first', () => {
    const status = (restartCount: number, phase: string, more: object) =>
      object({
        status: {
          ...more,
          phase,
          statuses: [{ name: 'web', id: `${restartCount}`.repeat(64), restartCount }],
        },
      });
    const fields = fieldsOf(
      status(0, 'Pending', {}),
      status(1, 'Running', { a: [], b: {}, c: {}, ip: '::1' }),
    );
    expect(fields?.map(([path]) => path)).toEqual([
      '.status.phase',
      '.status.statuses[name=web].restartCount',
      '.status.ip',
      '.status.a',
    ]);
  });

  test('a long value is shown where it differs', () => {
    const config = (value: string) =>
      object({ data: { conf: `${'a'.repeat(5000)}${value}${'z'.repeat(5000)}` } });
    const [field] = summarizeChange(config('level=info'), config('level=debug'))!.fields!;
    expect(field).toMatchObject({ isCut: true });
    expect(field!.from).toMatch(/^…a+level=infoz+…$/);
    expect(field!.to).toMatch(/^…a+level=debugz+…$/);
    expect(field!.to).toHaveLength(summaryLimits.news.valueLength + 2);
  });

  test('further fields are counted, and changes that differ only in them are told apart', () => {
    const data = (last: number) =>
      object({
        data: { ...Object.fromEntries('abcdefghijk'.split('').map((key) => [key, last > 0])), z: last },
      });
    const [one, other] = [summarizeChange(data(0), data(1))!, summarizeChange(data(0), data(2))!];
    expect([one.fields!.length, one.more]).toEqual([8, 4]);
    expect(one.fields).toEqual(other.fields);
    expect(one.digest).not.toBe(other.digest);
  });
});

describe('the field manager', () => {
  const entry = (manager: string, time: string | undefined, fieldsV1: object) => ({
    manager,
    time,
    fieldsV1,
  });
  const inWeb = (fields: object) => ({
    'f:spec': { 'f:template': { 'f:spec': { 'f:containers': { 'k:{"name":"web"}': fields } } } },
  });
  const inMetadata = (key: string, fields: object) => ({ 'f:metadata': { [`f:${key}`]: fields } });
  const [v41, v42] = [41, 42].map((tag) => withContainers({ name: 'web', image: `web:v${tag}` }));
  const replicas = { 'f:spec': { 'f:replicas': {} } };
  const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';
  type Side = [rest: object, metadata?: object];

  const cases: [string, Side, Side, object[], oneWrite: string | undefined, relisted: string | undefined][] =
    [
      [
        'the owner of the field, though a controller wrote in the same second',
        [v41!],
        [v42!],
        [
          entry('helm', earlier, inWeb({ '.': {}, 'f:name': {} })),
          entry('kubectl-set', later, inWeb({ 'f:image': {} })),
          entry('controller', later, { 'f:status': { 'f:replicas': {} } }),
        ],
        'kubectl-set',
        'kubectl-set',
      ],
      [
        'a scale, whose entry has no time',
        [{ spec: { replicas: 1 } }],
        [{ spec: { replicas: 3 } }],
        [entry('helm', later, inWeb({ 'f:image': {} })), entry('kubectl', undefined, replicas)],
        'kubectl',
        'kubectl',
      ],
      [
        'nobody for a field with two owners',
        [{ spec: { replicas: 1 } }],
        [{ spec: { replicas: 3 } }],
        [entry('flux', later, replicas), entry('argo', later, replicas)],
        undefined,
        undefined,
      ],
      [
        'nobody for a removed label, though its map has an owner',
        [{}, { labels: { a: '1', b: '2' } }],
        [{}, { labels: { a: '1' } }],
        [entry('helm', later, inMetadata('labels', {}))],
        undefined,
        undefined,
      ],
      [
        'not the owner of the map, for a label that another has taken',
        [{}, { labels: { a: '1' } }],
        [{}, { labels: { a: '2' } }],
        [
          entry('helm', later, inMetadata('labels', {})),
          entry('me', later, inMetadata('labels', { 'f:a': {} })),
        ],
        'me',
        'me',
      ],
      [
        'the owner of an atomic list',
        [{ spec: { tolerations: [{ key: 'a' }] } }],
        [{ spec: { tolerations: [{ key: 'b' }] } }],
        [entry('me', later, { 'f:spec': { 'f:tolerations': {} } })],
        'me',
        'me',
      ],
      [
        'whoever added a finalizer',
        [{}, { finalizers: ['a'] }],
        [{}, { finalizers: ['a', 'b'] }],
        ['a', 'b'].map((name) => entry(name, later, inMetadata('finalizers', { [`v:"${name}"`]: {} }))),
        'b',
        'b',
      ],
      [
        'not the owner of the finalizer that is left',
        [{}, { finalizers: ['a', 'b'] }],
        [{}, { finalizers: ['a'] }],
        [entry('a', later, inMetadata('finalizers', { 'v:"a"': {} }))],
        undefined,
        undefined,
      ],
      [
        'kubectl apply for a field that it removed, if nothing came between',
        [{ spec: { paused: true } }, { annotations: { [lastApplied]: '1' } }],
        [{ spec: {} }, { annotations: { [lastApplied]: '2' } }],
        [entry('apply', later, inMetadata('annotations', { [`f:${lastApplied}`]: {} }))],
        'apply',
        undefined,
      ],
      [
        'not an owner that has not written since another did, as when a webhook changes its field',
        [v41!],
        [v42!],
        [entry('helm', earlier, inWeb({ 'f:image': {} })), entry('other', later, replicas)],
        undefined,
        'helm',
      ],
      ['nobody without managed fields', [v41!], [v42!], [], undefined, undefined],
    ];

  test.each(cases)('is %s', (_, before, [rest, metadata], managedFields, oneWrite, relisted) => {
    const after = object(rest, { ...metadata, managedFields });
    const managers = [true, false].map((isOne) => summarizeChange(object(...before), after, isOne)?.manager);
    expect(managers).toEqual([oneWrite, relisted]);
  });

  test('is known for a creation that was watched, and never for a deletion', () => {
    const created = object({}, { managedFields: [entry('helm', later, replicas)] });
    expect(summarizeChange(undefined, created, true)).toEqual({ type: 'created', manager: 'helm' });
    expect(summarizeChange(undefined, created, false)).toEqual({ type: 'created' });
    expect(summarizeChange(created, undefined, true)).toEqual({ type: 'deleted' });
  });
});
