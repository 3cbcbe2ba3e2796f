/** `diff` and `top` on real API servers. Only eu-1 and us-1 have a metrics API. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { outputOf, type RunResult } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startMetrics, usageByName } from '../harness/start-metrics.ts';
import { waitFor } from '../harness/wait-for.ts';
import { appsPath, job, jobsPath, workload } from './support/placements.ts';

const names = ['eu-1', 'eu-2', 'us-1'];
const measured = '--clusters eu-1,us-1';
const core = (resource: string) => `/api/v1/namespaces/default/${resource}`;
let fleet: Fleet;
let metrics: Awaited<ReturnType<typeof startMetrics>>[];

const fed = (line: string, user?: 'bob') => fleet.fed(line.split(' '), { user });
const cellsOf = ({ stdout }: RunResult) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => line.trim().split(/ +/));

const service = (name: string, spec: object, port: object = {}) => ({
  metadata: { name },
  spec: { selector: { app: 'web' }, ports: [{ port: 80, ...port }], ...spec },
});

async function furnish(name: string, index: number) {
  const member = fleet.member(name);
  const { api } = member;
  const isOdd = name === 'eu-2';
  const web = workload(2);
  if (isOdd) web.spec.template.spec.containers[0].image = 'web:2';
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'db' },
    stringData: { password: isOdd ? 'hunter3' : 'hunter2' },
  };
  const twoContainers = ['app', 'proxy'].map((container) => ({ name: container, image: 'app:1' }));
  await Promise.all([
    api.post(appsPath('default'), web),
    api.post(jobsPath('default'), job('migrate')),
    api.post(
      core('services'),
      service('allocated', { type: 'LoadBalancer', externalTrafficPolicy: 'Local' }),
    ),
    api.post(core('services'), service('headless', isOdd ? { clusterIP: 'None' } : {})),
    // The allocator takes ports from this low band last.
    api.post(core('services'), service('chosen', { type: 'NodePort' }, isOdd ? { nodePort: 30001 } : {})),
    member
      .kubectl(['apply', '-f', '-'], { stdin: JSON.stringify(secret) })
      .then((result) => outputOf(result, 'apply')),
    member.createPods({ count: 2, first: 2 * index }),
    member.createPods({ count: 1, namespace: 'shop', app: `cart${index}` }),
    api
      .post(core('pods'), { metadata: { name: 'pair' }, spec: { containers: twoContainers } })
      .then(() => api.patch(core('pods/pair/status'), { status: { phase: 'Running' } })),
    ...[`node-${index}`, `spare-${index}`].map((node) =>
      api.post('/api/v1/nodes', {
        metadata: { name: node },
        status: { capacity: { cpu: '4', memory: '8Gi' }, allocatable: { cpu: '3900m', memory: '7G' } },
      }),
    ),
  ]);
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({
      name,
      controllers: false,
      labels: { region: name.slice(0, 2) },
      joinFlags: ['--interval', '1s'],
    })),
  });
  const grant = outputOf(await fed(`grant --user bob ${measured}`), 'grant');
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: grant }), 'grant');
  await Promise.all(names.map(furnish));
  metrics = await Promise.all(
    ['eu-1', 'us-1'].map((name) => startMetrics(fleet.sandbox, fleet.member(name))),
  );
});

afterAll(() => fleet?.stop());

describe('diff', () => {
  test.each(['', ` --contexts ${names.join()}`])('shows the one field that differs%s', async (mode) => {
    expect(await fed(`diff deploy/web${mode}`)).toMatchObject({
      code: 4,
      stdout:
        'GROUP   CLUSTERS\nA       eu-1, us-1\nB       eu-2\n\n.spec.template.spec.containers[name=main].image\n  A   web:1\n  B   web:2\n',
    });
    expect((await fed(`diff deploy/web@eu-1 deploy/web@us-1${mode}`)).code).toBe(0);
  });

  test.each(['svc/allocated', 'job/migrate'])(
    'what servers allocate to %s is no difference',
    async (object) => {
      expect(await fed(`diff ${object}`)).toEqual({
        code: 0,
        stdout: 'GROUP   CLUSTERS\nA       eu-1, eu-2, us-1\n',
        stderr: `${object} is the same in all 3 clusters\n`,
      });
    },
  );

  test.each([
    ['svc/headless', '.spec.clusterIP', 'None'],
    ['svc/chosen', '.spec.ports[port=80,protocol=TCP].nodePort', 30001],
  ])('what an author chose for %s is one', async (object, path, value) => {
    const { code, stdout } = await fed(`diff ${object} -o json`);
    expect(code).toBe(4);
    expect(JSON.parse(stdout).fields[0]).toMatchObject({
      path,
      values: [
        { placeholder: 'allocated', clusters: ['eu-1', 'us-1'] },
        { value, clusters: ['eu-2'] },
      ],
    });
  });

  test.each(['', ' -o json'])(
    'an applied Secret differs, and its values stay out of sight%s',
    async (format) => {
      const { code, stdout, stderr } = await fed(`diff secret/db --contexts ${names.join()}${format}`);
      expect(code).toBe(4);
      expect(stdout).toContain('secret 2');
      expect(stdout + stderr).not.toMatch(new RegExp(`hunter|${btoa('hunter')}`));
    },
  );

  test('an object that some lack differs, and one that all lack is an error', async () => {
    const [some, all] = await Promise.all([
      fed('diff pod/web-0 --cluster-label-columns region'),
      fed('diff deploy/web -n shpo'),
    ]);
    expect(some.code).toBe(4);
    expect(some.stdout).toMatch(/^<absent> +eu,us +eu-2, us-1$/m);
    expect(all).toMatchObject({ code: 1, stdout: '' });
  });
});

describe('top', () => {
  test.each([
    'pods -A --sum --sort-by cpu',
    'pods --containers --sum --sort-by memory',
    'pods -A -l app=web --no-headers --sort-by cpu',
    'pod pair',
    'nodes --sort-by memory',
    'nodes --show-capacity --sort-by cpu',
  ])('%s prints what kubectl prints', async (args) => {
    const [ours, theirs] = await Promise.all([
      fed(`top ${args} --clusters eu-1`),
      fleet.member('eu-1').kubectl(['top', ...args.split(' ')]),
    ]);
    expect([ours.code, theirs.code]).toEqual([0, 0]);
    // kubectl has renamed the percentages between versions.
    const comparable = (cells: string[]) =>
      cells.filter((cell) => cell !== 'CLUSTER' && cell !== 'eu-1').map((cell) => cell.replace('(%)', '%'));
    expect(cellsOf(ours).map(comparable)).toEqual(cellsOf(theirs).map(comparable));
  });

  test.each(['', ` --contexts ${names.join()}`])(
    'sorts across clusters, and names the one without metrics%s',
    async (mode) => {
      const { code, stdout, stderr } = await fed(`top pods -l app=web -o json${mode}`);
      const { items, coverage } = JSON.parse(stdout);
      const expected = Object.entries({ 'web-0': 'eu-1', 'web-1': 'eu-1', 'web-4': 'us-1', 'web-5': 'us-1' })
        .map(([name, cluster]) => ({
          name,
          cluster,
          usage: { cpuNanocores: Number.parseInt(usageByName({ name, container: 'web' })!.cpu) },
        }))
        .sort((a, b) => b.usage.cpuNanocores - a.usage.cpuNanocores);
      expect(items).toMatchObject(expected);
      expect(coverage.complete).toBe(false);
      expect(stderr).toContain('eu-2 is missing (NotServed): it has no metrics API');
      expect(code).toBe(3);
    },
  );

  test('the default grant and the default ceiling allow it', async () => {
    for (const kind of ['pods -A', 'nodes']) expect((await fed(`top ${kind}`, 'bob')).code).toBe(0);
  });

  test('a pod that is in one cluster, and a namespace without pods, are whole answers', async () => {
    const [one, none] = await Promise.all([
      fed(`top pod web-4 ${measured}`),
      fed(`top pods -n kube-system ${measured}`),
    ]);
    expect(cellsOf(one).map((cells) => cells.slice(0, 2))).toEqual([
      ['CLUSTER', 'NAME'],
      ['us-1', 'web-4'],
    ]);
    expect(one.code).toBe(0);
    expect(none).toEqual({ code: 0, stdout: '', stderr: 'No resources found in kube-system namespace.\n' });
  });

  test('a node that has not been measured comes last', async () => {
    metrics[0].rule = (subject) => (subject.name === 'node-0' ? undefined : usageByName(subject));
    const result = await fed(`top nodes ${measured}`);
    expect(cellsOf(result).at(-1)).toEqual(['eu-1', 'node-0', ...Array(4).fill('<unknown>')]);
    expect(result.stderr).toBe('warning: the usage of 1 node in eu-1 is unknown\n');
  });

  test.each([
    ['pods', '3 running pods'],
    ['pod pair', '1 running pod'],
    ['nodes', '2 nodes'],
  ])('a metrics API that has measured nothing does not pass for idle %s', async (args, what) => {
    metrics[0].rule = () => undefined;
    const { code, stderr } = await fed(`top ${args} ${measured}`);
    expect(stderr).toContain(`eu-1 is missing (APIError): its metrics API has no usage for ${what};`);
    expect(code).toBe(3);
  });

  test.each([measured, '--contexts eu-1,us-1'])(
    'a metrics API that is down is named with %s',
    async (mode) => {
      metrics[0].stop();
      const { code, stdout, stderr } = await fed(`top pods ${mode}`);
      expect(stderr).toMatch(/eu-1 is missing \((APIError|DiscoveryFailed)\): .*its metrics/);
      expect(stdout).toContain('web-4');
      expect(code).toBe(3);
    },
  );
});

test('diff marks the last-known copy of a dark cluster, and draws no conclusion from it', async () => {
  await waitFor(async () => (await fed('get deploy/web --cached --clusters eu-2')).code === 0);
  fleet.member('eu-2').relays.tunnel.refuse();
  await fleet.waitForState('eu-2', 'TunnelDown');
  const [stale, live] = await Promise.all([fed('diff deploy/web'), fed('diff deploy/web --max-stale 0')]);
  expect(stale.stdout).toMatch(/^B +eu-2 +\d+s\n[^]*^ {2}B \(stale\) +web:2$/m);
  expect(stale.stderr).toMatch(/eu-2 \(\d+s old\) is stale \(TunnelDown\)/);
  expect(live.stdout).toMatch(/^<unknown> +eu-2$/m);
  expect([stale.code, live.code]).toEqual([3, 3]);
});
