import { expect, test } from 'vitest';
import { listContexts } from '../../../../../plugin/client/direct/list.ts';
import { ContextMember, PausableClock } from '../../../../../plugin/client/direct/member.ts';
import { shortNames } from '../../../../../plugin/client/fleet/selected-fleet.ts';
import { openFleet } from '../../../../../plugin/client/open-fleet.ts';
import { queryPath } from '../../../../../shared/api/endpoints.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { sleep } from '../../../../../shared/base/runtime.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const lab = await startKubeconfigLab();
const eks = (region: string, name: string) => `arn:aws:eks:${region}:123456789012:cluster/${name}`;
const pods: FleetQuery = {
  targets: [{ resource: 'po', names: [] }],
  table: false,
  detail: 'object',
  timeoutMs: 10_000,
};

const asked: string[] = [];
const server = await lab.serve(({ url }, response) => {
  asked.push(url!);
  response.end(JSON.stringify({ kind: 'PodList', apiVersion: 'v1', metadata: {}, items: [] }));
});
const names = ['dev', eks('eu-west-1', 'prod-eu'), 'gke_shop_us-east1_prod-us'];
const config = {
  ...lab.config(undefined, { server }),
  'current-context': 'dev',
  contexts: names.map((name) => ({ name, context: { cluster: 'c', user: 'u' } })),
};
const kubeconfig = lab.save(config);

async function list(flags: Parameters<typeof openFleet>[0], query = pods) {
  await using fleet = await openFleet({ kubeconfig, contexts: ['*'], ...flags });
  return (await fleet.list(query)).clusters.map(({ coverage }) => coverage);
}

test.for([
  [
    [eks('eu-west-1', 'a'), 'gke_shop_us-east1-b_b', 'ann@c.eu-west-1.eksctl.io', 'kind/d:1'],
    ['a', 'b', 'c', 'kind/d:1'],
  ],
  [
    [eks('eu-west-1', 'a'), eks('us-east-1', 'a'), eks('us-east-1', 'b')],
    [eks('eu-west-1', 'a'), eks('us-east-1', 'a'), 'b'],
  ],
  [
    ['a', 'gke_shop_us-east1_a'],
    ['a', 'gke_shop_us-east1_a'],
  ],
])('a table calls %j %j', ([full, short]) => {
  expect([...shortNames(full!).values()]).toEqual(short);
});

test.for([
  'context',
  'cluster',
  'user',
  'server',
  'token',
  'clientCertificate',
  'clientKey',
  'certificateAuthority',
  'tlsServerName',
  'insecureSkipTlsVerify',
  'clusters',
  'clusterSelector',
])('%s beside --contexts is refused before anything is sent', async (key) => {
  asked.length = 0;
  await expect(list({ [key]: 'x' })).rejects.toMatchObject({
    code: 'Usage',
    message: expect.stringContaining('does not go with --contexts'),
  });
  expect(asked).toEqual([]);
});

test.for([
  [{ contexts: [] }, /--contexts is empty/],
  [{ contexts: ['test-*'] }, /matches no context; see their names/],
  [{ contexts: ['prod-*'] }, /matches no context; give full names such as "arn:/],
  [{ excludeClusters: ['*'] }, /leaves none/],
  [{ requestTimeout: '5s' }, /use --timeout/],
  [{ namespace: '' }, /--namespace is empty/],
] satisfies [object, RegExp][])('%j is a usage error', async ([flags, message]) => {
  await expect(list(flags)).rejects.toMatchObject({ code: 'Usage', message: expect.stringMatching(message) });
});

test('there is no memory for --cached to read', async () => {
  await expect(list({}, { ...pods, cached: true })).rejects.toMatchObject({ code: 'Usage' });
});

test('a context is excluded by its full name or by the one in a table', async () => {
  expect(await list({ excludeClusters: ['prod-eu', 'gke_*'] })).toMatchObject([{ name: 'dev' }]);
});

test('a fleet context is no cluster: a pattern skips it, and by name it is missing', async () => {
  const fleet = { name: 'f', cluster: { server: `${server}${queryPath}/fleets/all/proxy` } };
  const file = lab.save({
    ...config,
    clusters: [...config.clusters, fleet],
    contexts: [config.contexts[0], { name: 'fleet', context: { cluster: 'f', user: 'u' } }],
  });
  expect(await list({ kubeconfig: file })).toMatchObject([{ name: 'dev', state: 'fresh' }]);
  expect(await list({ kubeconfig: file, contexts: ['fleet'] })).toMatchObject([
    { state: 'missing', message: expect.stringContaining('--context fleet') },
  ]);
});

test('a core resource costs one request and no discovery', async () => {
  asked.length = 0;
  expect(await list({ contexts: ['dev'] })).toMatchObject([{ state: 'fresh' }]);
  expect(asked).toEqual(['/api/v1/pods?limit=500']);
});

test('a server that is not Kubernetes is neither an empty cluster nor a ready one', async () => {
  const flags = { kubeconfig: lab.save(lab.config()), contexts: ['*'] };
  expect(await list(flags)).toMatchObject([{ state: 'missing' }]);
  await using fleet = await openFleet(flags);
  expect((await fleet.clusters()).items).toMatchObject([{ status: { state: 'Unknown' } }]);
});

test('a current context that has gone fails no other', async () => {
  const file = lab.save({ ...config, 'current-context': 'gone' });
  await using fleet = await openFleet({ kubeconfig: file, contexts: ['dev'] });
  expect(fleet.namespace).toBe('default');
});

test('a timer does not count overlapping pauses', async () => {
  const base = new ManualClock();
  const clock = new PausableClock(base);
  let firedAt;
  clock.after(1000, () => (firedAt = base.now()));
  await base.advance(400);
  const pauses = [3000, 5000].map((ms) => clock.pauseFor(() => sleep(base, ms)));
  await base.advance(10_000);
  await Promise.all(pauses);
  expect(firedAt).toBe(6000);
});

test('a hanging login meets no --timeout, and no spinner is drawn over it', async () => {
  const clock = new ManualClock();
  const member = (name: string, credentials: () => Promise<{ headers: Record<string, string> }>) =>
    new ContextMember(
      name,
      () => ({ server: new URL(silent), insecureSkipTlsVerify: true, credentials }),
      clock,
    );
  const silent = await lab.serve(() => {});
  const contexts = [
    member('hanging', () =>
      sleep(clock, 5000).then(() => Promise.reject(new FedError('LoginFailed', 'late'))),
    ),
    member('silent', async () => ({ headers: {} })),
  ];
  const shown: number[] = [];
  const run = (timeoutMs: number) =>
    listContexts(contexts, { ...pods, timeoutMs }, () => shown.push(clock.now()));

  const short = run(2000);
  await clock.advance(5000);
  expect((await short).clusters.map(({ coverage }) => coverage.reason)).toEqual(['LoginFailed', 'Timeout']);
  expect(shown).toEqual([]);

  const long = run(8000);
  await clock.advance(8000);
  await long;
  expect(shown[0]).toBeGreaterThanOrEqual(10_000);
  await Promise.all(contexts.map((context) => context.close()));
});
