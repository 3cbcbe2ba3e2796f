import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDivision, checkLimits } from '../../../../../../plugin/commands/placement/manifests/check.ts';
import { readManifests } from '../../../../../../plugin/commands/placement/manifests/read.ts';
import { formatManifests } from '../../../../../../plugin/commands/setup/manifests.ts';
import { conf, dir, head, read, web } from '../../../../support/manifests.ts';

async function valuesOf(content: string | Buffer) {
  const { manifests, faults } = await read(content);
  expect(faults).toEqual([]);
  return manifests.map(({ value }) => value);
}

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
