import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { evaluatePlacement } from '../../../../../../plugin/commands/placement/health.ts';
import { checkDivision } from '../../../../../../plugin/commands/placement/manifests/check.ts';
import { checkLimits } from '../../../../../../plugin/commands/placement/manifests/limits.ts';
import { readManifests } from '../../../../../../plugin/commands/placement/manifests/read.ts';
import { chooseNamespace, chooseTarget } from '../../../../../../plugin/commands/placement/plan.ts';
import { buildSpec } from '../../../../../../plugin/commands/placement/spec.ts';
import { renderHub } from '../../../../../../plugin/commands/setup/hub-manifests.ts';
import { describeLeaving } from '../../../../../../plugin/commands/setup/leaving.ts';
import { formatManifests } from '../../../../../../plugin/commands/setup/manifests.ts';
import { rebalanceAnnotation } from '../../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';

const dir = mkdtempSync(join(tmpdir(), 'fed-apply-'));
afterAll(() => rmSync(dir, { recursive: true }));

function read(content: string | Buffer) {
  writeFileSync(join(dir, 'app.yaml'), content);
  return readManifests({ filename: [join(dir, 'app.yaml')] });
}

async function valuesOf(content: string | Buffer) {
  const { manifests, faults } = await read(content);
  expect(faults).toEqual([]);
  return manifests.map(({ value }) => value);
}

const web = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec: { replicas: 9 } };
const conf = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'conf' }, data: { a: 'x\né\n' } };
const head = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n';
const placementOf = (name: string, manifests: object[]) => ({ metadata: { name }, spec: { manifests } });

describe('manifests', () => {
  const yaml = formatManifests([conf, web]);

  test.each([
    ['CRLF and a BOM', `\ufeff${yaml.replaceAll('\n', '\r\n')}`],
    ['UTF-16', Buffer.from(`\ufeff${yaml}`, 'utf16le')],
    ['empty documents', `---\n# none\n---\n${yaml}---\n`],
    ['a JSON List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [conf, web] }, undefined, '\t')],
    ['JSON objects in a row', [conf, web].map((each) => JSON.stringify(each, undefined, 2)).join('\n')],
    [
      'an export',
      formatManifests([conf, { ...web, metadata: { name: 'web', uid: 'u' }, status: { replicas: 1 } }]),
    ],
  ])('%s gives the same objects', async (_, content) => {
    expect(await valuesOf(content)).toEqual([conf, web]);
  });

  test('a directory gives its manifests in order, and subdirectories only on request', async () => {
    mkdirSync(join(dir, 'app/more'), { recursive: true });
    writeFileSync(join(dir, 'app/README.md'), 'no manifest');
    writeFileSync(join(dir, 'app/conf.yml'), formatManifests([conf]));
    writeFileSync(join(dir, 'app/more/web.json'), JSON.stringify(web));
    mkdirSync(join(dir, 'app/folder.yaml'));
    const filename = [join(dir, 'app')];
    expect(await readManifests({ filename })).toMatchObject({ manifests: [{ value: conf }], faults: [] });
    expect(await readManifests({ filename, recursive: true })).toMatchObject({
      manifests: [{ value: conf }, { value: web }],
      faults: [],
    });
  });

  const bomb = Array.from('bcdefgh')
    .map((name, i) => `${name}: &${name} [${`*${'abcdefg'[i]},`.repeat(9)}]`)
    .join('\n');
  test.each([
    [`${head}data:\n\ta: b\n`, /app.yaml:6: not valid YAML/],
    [`${head}  name: b\n`, /app.yaml:5: the key "name" has another value at .*app.yaml:4/],
    [`${head}data: {1: a, '1': b}\n`, /app.yaml:5: the key "1"/],
    [`${head}data:\n  a: "b\n---\n${head}`, /app.yaml:6: not valid YAML/],
    [`${head}  labels:\n    on-call: no\n`, /app.yaml:6: metadata.labels.on-call is not text; quote it/],
    [`${head}data: *gone\n`, /app.yaml:5: no anchor &gone/],
    [`${head}data: {{ values }}\n`, /app.yaml:5: .*template/],
    [`${head}a: &a [x]\n${bomb}`, /aliases expand to more than the 1.25 MiB/],
    [`${head}a: &a ${'x'.repeat(100_000)}\nb: [${'*a,'.repeat(30_000)}]`, /app.yaml:6: the aliases expand/],
    [`${head}a: ${'['.repeat(300)}${']'.repeat(300)}`, /app.yaml:5: .*limit of 200 levels/],
    [`${head}a: ${'['.repeat(20_000)}${']'.repeat(20_000)}`, /app.yaml:5: .*limit of 200 levels/],
    [
      `${head}a: &a ${'['.repeat(150)}${']'.repeat(150)}\nb: ${'['.repeat(150)}*a${']'.repeat(150)}`,
      /app.yaml:6: .*200 levels/,
    ],
    [`${head}  annotations:\n    helm.sh/hook: test\n`, /app.yaml:6: .*helm template --no-hooks/],
    [`${head}  annotations:\n    kubectl-fed.dev/ready-when: Ready\n`, /app.yaml:6: .*condition=TYPE/],
    ['apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n', /app.yaml:2: .*-k/],
    [
      `${head}  uid: u\n---\n${head.replace('ConfigMap', 'Pod')}  ownerReferences: [{kind: ConfigMap, name: a, uid: u}]`,
      /app.yaml:11: Pod\/a was made by ConfigMap\/a/,
    ],
    [`${JSON.stringify(conf, undefined, 2)}{"kind":\n"Pod"}`, /app.yaml:10: apiVersion is missing/],
    [`${head}---\nkind: Pod\n`, /app.yaml:6: apiVersion is missing/],
    [`${head}---\n${head}`, /app.yaml:6: ConfigMap\/a is also at .*app.yaml:1/],
    [head.replace('ConfigMap', 'Namespace'), /app.yaml:2: Namespace\/a is cluster-scoped/],
    ['kind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n  metadata: {name: s}', /app.yaml:4: Secret\/s/],
    ['apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: s}', /app.yaml:4: Secret\/s/],
    [formatManifests([{ ...web, spec: { replicas: '3' } }]), /app.yaml:7: .*whole number/],
    [head.replace('name: a', 'name: My App'), /app.yaml:4: .*lower-case/],
    ['just text', /app.yaml:1: this is not a Kubernetes object/],
    [Buffer.from(`${head}data: {a: é}`, 'latin1'), /cannot read .*UTF-8/],
  ])('a bad one is refused with its place (%#)', async (content, message) => {
    expect((await read(content)).faults).toEqual([expect.stringMatching(message)]);
  });

  test('files with no object are refused', () =>
    expect(read('# nothing\n')).rejects.toMatchObject({
      code: 'Usage',
      message: expect.stringMatching(/there is no object/),
    }));

  test('the bad objects of all files are reported together, and the good ones are kept for further checks', async () => {
    const filename = ['one', 'absent', 'two'].map((name) => join(dir, `${name}.yaml`));
    writeFileSync(filename[0], `a: b: c\n---\n${head.replace('ConfigMap', 'Secret')}`);
    writeFileSync(filename[2], `${head}---\nkind: Pod\n`);
    const { manifests, faults } = await readManifests({ filename });
    expect(faults.map((fault) => /\w+\.yaml(:\d+)?/.exec(fault)![0]).sort()).toEqual([
      'absent.yaml',
      'one.yaml:1',
      'one.yaml:4',
      'two.yaml:6',
    ]);
    expect(manifests).toHaveLength(1);
  });

  test('the limits on objects and on bytes are named at the object that passes them', async () => {
    const limitsOf = async (count: number, text = '') => {
      const many = Array.from({ length: count }, (_, index) => ({
        ...conf,
        metadata: { name: `c${index}` },
        data: { text },
      }));
      return checkLimits((await read(many.map((each) => JSON.stringify(each)).join('\n'))).manifests);
    };
    expect(await limitsOf(200)).toEqual([]);
    expect(await limitsOf(201)).toEqual([expect.stringMatching(/app.yaml:201: .*at most 200/)]);
    expect(await limitsOf(2, 'x'.repeat(650_000))).toEqual([]);
    expect(await limitsOf(3, 'x'.repeat(650_000))).toEqual([expect.stringMatching(/app.yaml:3: .*1.25 MiB/)]);
    expect(await limitsOf(1, '<'.repeat(250_000))).toEqual([expect.stringMatching(/1.25 MiB/)]);
  });

  test.each([
    ['autoscaling/v2', 'HorizontalPodAutoscaler', { kind: 'Deployment', name: 'web' }, 1],
    ['keda.sh/v1alpha1', 'ScaledObject', { name: 'web' }, 1],
    ['autoscaling/v2', 'HorizontalPodAutoscaler', { kind: 'Deployment', name: 'other' }, 0],
  ])(
    'replicas are not divided under an autoscaler: %s %s %j',
    async (apiVersion, kind, scaleTargetRef, count) => {
      const scaler = { apiVersion, kind, metadata: { name: 'a' }, spec: { scaleTargetRef } };
      const faults = checkDivision((await read(formatManifests([web, scaler]))).manifests);
      expect(faults).toEqual(
        Array(count).fill(expect.stringMatching(/app.yaml:14: .* scales Deployment\/web/)),
      );
    },
  );

  test("an object's namespace beats the context's, and must agree with -n and the other objects", async () => {
    const choose = async (content: string, flag?: string) => {
      const faults: string[] = [];
      return [chooseNamespace((await read(content)).manifests, flag, 'default', faults), ...faults];
    };
    const one = `${head}  namespace: shop\n`;
    expect(await choose(one)).toEqual(['shop']);
    expect(await choose(one, 'lab')).toEqual(['lab', expect.stringMatching(/app.yaml:5: .*"shop"/)]);
    expect(await choose(one + yaml)).toEqual(['shop', ...Array(2).fill(expect.stringMatching(/"default"/))]);
    expect(await choose(one + yaml, 'shop')).toEqual(['shop']);
  });
});

describe('a derived name', () => {
  test('is that of the first workload, or of the Placement that holds the objects', () => {
    expect(chooseTarget([conf, web], []).name).toBe('web');
    expect(chooseTarget([conf, web], [placementOf('shop', [conf])]).name).toBe('shop');
  });

  test('never prunes', () => {
    const stored = [placementOf('web', [conf, web])];
    expect(() => chooseTarget([web], stored)).toThrow(/also holds ConfigMap\/conf/);
    expect(() => chooseTarget([{ ...conf, metadata: { name: 'web' } }], stored)).toThrow(/would delete/);
    expect(chooseTarget([web], stored, 'web').pruned).toEqual(['ConfigMap/conf']);
  });

  test("lets kustomize's new ConfigMap replace its old one", () => {
    const [old, next] = ['conf-5f9h8k2bcd', 'conf-t7m4g6b8cf'].map((name) => ({
      ...conf,
      metadata: { name },
    }));
    expect(chooseTarget([next, web], [placementOf('web', [old, web])]).pruned).toEqual([
      'ConfigMap/conf-5f9h8k2bcd',
    ]);
    expect(chooseTarget([next], [placementOf('shop', [old])]).name).toBe('shop');
  });

  test('is not guessed between two Placements', () => {
    expect(() => chooseTarget([web], [placementOf('a', [web]), placementOf('b', [web])])).toThrow(/a and b/);
  });
});

describe('flags', () => {
  const fleet = [{ name: 'eu-1', labels: { env: 'prod' } }, { name: 'eu-2' }, { name: 'us-1' }];
  const stored = {
    manifests: [web],
    clusters: { names: ['eu-1', 'eu-2'], exclude: ['eu-2'], max: 2 },
    replicas: { mode: 'Divided', weights: [{ names: ['eu-1'], weight: 2 }] },
    failoverAfter: '5m',
  };
  const build = (flags: object) => buildSpec([web], flags, stored, fleet);

  test('each replaces only its own setting', () => {
    expect(build({})).toEqual(stored);
    expect(build({ divide: true })).toEqual(stored);
    expect(build({ clusters: ['*-1'] }).clusters).toEqual({ ...stored.clusters, names: ['eu-1', 'us-1'] });
    expect(build({ allClusters: true, divide: false, failoverAfter: 'never' })).toEqual({
      manifests: [web],
      clusters: { max: 2 },
    });
  });

  test('a pattern or a zero in --weights may reach beyond the selection', () => {
    expect(build({ weights: ['us-1=0', 'eu-*=1'] }).replicas.weights).toHaveLength(2);
  });

  test('a list that the CRD would refuse is refused offline too', () => {
    const excludeClusters = Array.from({ length: 101 }, (_, index) => `x${index}*`);
    expect(() => buildSpec([web], { excludeClusters })).toThrow(/at most 100/);
  });

  test('a selector keeps its meaning', () => {
    const { clusters } = build({ clusterSelector: 'env, !old,env==prod,tier notin (a, b),in!=' });
    expect(clusters.selector.matchExpressions).toEqual([
      { key: 'env', operator: 'Exists' },
      { key: 'old', operator: 'DoesNotExist' },
      { key: 'env', operator: 'In', values: ['prod'] },
      { key: 'tier', operator: 'NotIn', values: ['a', 'b'] },
      { key: 'in', operator: 'NotIn', values: [''] },
    ]);
  });

  test.each([
    [{ clusters: [] }, /is empty/],
    [{ clusters: ['ap-*'] }, /matches no cluster/],
    [{ clusters: ['eu-2'] }, /matches no cluster/],
    [{ excludeClusters: ['eu1'] }, /"eu1" matches no cluster/],
    [{ clusterSelector: 'env=dev' }, /matches no cluster/],
    [{ weights: ['eu-1=0.5'] }, /whole number/],
    [{ weights: ['eu-1=1', 'eu-1=2'] }, /twice/],
    [{ weights: ['eu-1=0'] }, /all 0/],
    [{ weights: ['eu-1=1', 'us-1=1'] }, /gives us-1 a share/],
    [{ weights: ['eu-2=1'] }, /gives eu-2 a share/],
    [{ allClusters: true, clusterSelector: 'env=prod', weights: ['us-1=1'] }, /gives us-1 a share/],
    [{ failoverAfter: '0s' }, /zero/],
  ])('%j is refused', (flags, message) => expect(() => build(flags)).toThrow(message));
});

describe('a stored Ready', () => {
  const ready = {
    metadata: { name: 'web', generation: 2 },
    status: {
      observedGeneration: 2,
      clusters: [{ name: 'eu-1', replicas: 1, readyReplicas: 1, applied: true }],
      conditions: ['Scheduled', 'Applied', 'Ready'].map((type) => ({ type, status: 'True' })),
    },
  };
  const seen = (state: string) => [{ metadata: { name: 'eu-1' }, status: { state } }];

  test.each([
    ['a hub sees its cluster', {}, seen('Ready'), 'Ready', false],
    ['the spec is newer', { generation: 3 }, seen('Ready'), 'Pending', false],
    ['a rebalance is due', { annotations: { [rebalanceAnnotation]: 'x' } }, seen('Ready'), 'Pending', false],
    ['the tunnel has just broken', {}, seen('TunnelDown'), 'Stale', true],
    ['the hub is down', {}, new FedError('HubDown', 'down'), 'Unknown', true],
  ])('while %s', (_, metadata, live, state, isStale) => {
    const verdict = evaluatePlacement({ ...ready, metadata: { ...ready.metadata, ...metadata } }, live);
    expect([verdict.state, Boolean(verdict.clusters[0].stale)]).toEqual([state, isStale]);
  });

  test('that was withdrawn is not current, though a new hub already answers', () => {
    const conditions = [{ type: 'Ready', status: 'Unknown', reason: 'NoHub' }];
    const verdict = evaluatePlacement({ ...ready, status: { ...ready.status, conditions } }, seen('Ready'));
    expect([verdict.state, verdict.clusters[0].stale]).toEqual(['Unknown', true]);
  });
});

test('unjoin says where replicas go, or that they have no place', () => {
  const share = (name: string, replicas: number) => ({
    name,
    uid: name,
    replicas,
    workloads: { 'Deployment/web': replicas },
  });
  const placement = {
    metadata: { namespace: 'shop', name: 'web' },
    spec: { manifests: [web], replicas: { mode: 'Divided' } },
    status: { clusters: [share('a', 5), share('b', 4)] },
  };
  const fleet = ['a', 'b'].map((name) => ({ name, uid: name, editNamespaces: ['shop'], state: 'Ready' }));
  expect(describeLeaving(placement, 'a', fleet)).toBe('shop/web: its share of 5 replicas moves to b (+5)');
  expect(describeLeaving(placement, 'a', fleet.slice(0, 1))).toMatch(/is not replaced; no cluster fits/);
});

test('the policy is installed before the Placement CRD, and neither without the other', () => {
  const names = (placements: boolean) =>
    renderHub({ image: 'a' }, placements)
      .base.map(({ metadata }) => metadata.name)
      .filter((name) => name.includes('placement'));
  expect(names(true)).toEqual([
    'fed-placement-rights',
    'fed-placement-rights',
    'placements.kubectl-fed.dev',
    'fed-placement-namespaces',
    'fed-placement-namespaces',
  ]);
  expect(names(false)).toEqual([]);
});
