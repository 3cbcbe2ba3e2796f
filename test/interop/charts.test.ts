/** Real Helm and kustomize output under real controllers. Plain `kubectl apply` in another namespace is the oracle. */
import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { formatManifests } from '../../plugin/commands/setup/manifests.ts';
import { workload } from '../e2e/support/placements.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { runHelm } from './support/run-helm.ts';

let fleet: Fleet;

const member = () => fleet.member('eu-1');
const fed = (line: string, stdin?: string) => fleet.fed(line.split(' '), { stdin });
const kubectl = async (line: string, stdin?: string) =>
  outputOf(await member().kubectl(line.split(' '), { stdin }), `kubectl ${line}`);

const helm = async (...args: string[]) =>
  outputOf(await runHelm(fleet.sandbox, args), 'helm (see install-programs.sh)');

/** The objects of `source` in one namespace, without what differs between any two copies. */
async function contentIn(namespace: string, source: string, stdin?: string) {
  const { items } = JSON.parse(await kubectl(`get -n ${namespace} ${source} -o json`, stdin));
  const isOwn = ([key]: [string, unknown]) => !/^kubectl(-fed\.dev|\.kubernetes\.io)\//.test(key);
  return items.map(({ metadata: { name, labels = {}, annotations = {} }, ...object }) => ({
    ...object,
    status: undefined,
    metadata: [name, Object.entries(labels).filter(isOwn), Object.entries(annotations).filter(isOwn)],
    spec: object.spec && { ...object.spec, clusterIP: undefined, clusterIPs: undefined },
  }));
}

async function expectAsKubectl(source: string, stdin?: string) {
  await kubectl(`apply -n oracle ${source}`, stdin);
  outputOf(await fed(`apply ${source} --wait --timeout 60s`, stdin), 'fed apply');
  await expect
    .poll(
      async () => {
        const [ours, theirs] = await Promise.all(
          ['default', 'oracle'].map((each) => contentIn(each, source, stdin)),
        );
        expect(ours).toEqual(theirs);
        return ours.length;
      },
      { timeout: 20_000 },
    )
    .toBeGreaterThan(1);
  expect(await fed(`apply ${source} --diff`, stdin)).toMatchObject({ code: 0, stdout: '' });
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: 'workloads', joinFlags: ['--edit-namespaces', 'default'] }],
  });
  await kubectl('create namespace oracle');
  member().drivePods();
  await helm('create', fleet.sandbox.path('shop'));
});
afterAll(() => fleet?.stop());

/** Without the namespace that newer charts write, so that one rendering serves both. */
const render = async (release: string, ...flags: string[]) =>
  (await helm('template', release, fleet.sandbox.path('shop'), ...flags)).replaceAll(
    /^ {2}namespace: .*\n/gm,
    '',
  );

test("a chart's test hook is refused at its line", async () => {
  const text = await render('hooked');
  const line = text.split('\n').findIndex((each) => each.includes('helm.sh/hook')) + 1;
  expect(await fed('apply -f -', text)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(`stdin:${line}: Pod/.*helm template --no-hooks`),
  });
});

test('a chart lands as with kubectl, and so does its upgrade', async () => {
  await expectAsKubectl('-f -', await render('plain', '--no-hooks'));
  const values = 'image.tag=2,replicaCount=3,service.port=8080,ingress.enabled=true';
  // No controller gives the Ingress an address here.
  const declared = String.raw`ingress.annotations.kubectl-fed\.dev/ready-when=applied`;
  await expectAsKubectl('-f -', await render('plain', '--no-hooks', '--set', `${values},${declared}`));
});

test("with autoscaling, the autoscaler's count stands through an upgrade, and is never divided", async () => {
  const flags = ['--no-hooks', '--set', 'autoscaling.enabled=true,autoscaling.minReplicas=3'];
  const text = await render('scaled', ...flags);
  expect(await fed('apply -f - --divide', text)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/stdin:\d+: HorizontalPodAutoscaler.* cannot be divided/),
  });
  const replicas = () => kubectl('get deployment scaled-shop -o jsonpath={.spec.replicas}');
  await expectAsKubectl('-f -', text);
  await waitFor(replicas, { until: (count) => count === '3' });
  await expectAsKubectl('-f -', await render('scaled', ...flags, '--set', 'image.tag=2'));
  expect(await replicas()).toBe('3');
});

test('a kustomization lands as with kubectl, and its old ConfigMap goes after the rollout', async () => {
  const web = workload(2);
  Object.assign(web.spec.template.spec.containers[0], { envFrom: [{ configMapRef: { name: 'conf' } }] });
  const directory = dirname(fleet.sandbox.write('app/web.yaml', formatManifests([web])));
  fleet.sandbox.write(
    'app/kustomization.yaml',
    'resources: [web.yaml]\nconfigMapGenerator: [{name: conf, files: [text]}]\n',
  );
  const generated = async () => (await kubectl('get configmaps -o name')).match(/conf-\w+/g);

  fleet.sandbox.write('app/text', 'one\u2028two\n  three 😀\n');
  await expectAsKubectl(`-k ${directory}`);
  const [first] = await generated();
  fleet.sandbox.write('app/text', 'four\u0085\r\n');
  expect(await fed(`apply -k ${directory} --diff`)).toMatchObject({
    code: 4,
    stdout: expect.stringContaining(`+++ ConfigMap/${first} in eu-1 (deleted)`),
  });
  await expectAsKubectl(`-k ${directory}`);
  expect(await generated()).toEqual([expect.not.stringMatching(first)]);

  fleet.sandbox.write('app/kustomization.yaml', 'resources: [absent.yaml]\n');
  expect(await fed(`apply -k ${directory}`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('absent.yaml'),
  });
});
