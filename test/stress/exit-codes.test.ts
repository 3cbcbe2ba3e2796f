/**
 * Every command, and kubectl in every kind of context, against every way in which a cluster can drop out of an answer.
 * The fleet has two members: `good`, and `bad`, which suffers each condition in turn.
 */
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { commands } from '../../plugin/commands/index.ts';
import { pausedAnnotation } from '../../shared/api/placement.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf, type RunResult } from '../harness/sandbox.ts';
import type { User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startMetrics } from '../harness/start-metrics.ts';
import { startCopy } from '../harness/start-twin.ts';
import { waitFor } from '../harness/wait-for.ts';
import { appsPath, markReady, workload } from '../e2e/support/placements.ts';

/**
 * `forbidden` and `hidden` are a user with rights in `good` alone, who names both clusters or none. `stale` and `missing`
 * are a dead tunnel, with and without last-known rows.
 */
const conditions = ['healthy', 'forbidden', 'hidden', 'stale', 'missing', 'cloned', 'hub down'] as const;
type Condition = (typeof conditions)[number];

/**
 * The exit codes are in the order of `conditions`. `BOTH` becomes `--clusters good,bad` for `forbidden`, and `| head` is
 * a reader that leaves once it has heard of each cluster.
 */
const table = `
  0 3 0 3 3 3 1   fed get pods BOTH
  0 3 0 3 3 3 1   fed get pods -o name BOTH
  0 3 0 3 3 3 1   fed get pod web -o json BOTH
  0 3 0 3 3 3 1   fed get pods --cached BOTH
  0 3 0 3 3 3 1   fed get pods --at 1ms BOTH
  3 3 3 3 3 3 1   fed get pods --at 1ms --expect some BOTH
  0 3 0 3 3 3 1   fed get pods --group-by .spec.nodeName BOTH
  1 3 1 3 3 3 1   fed get pod absent BOTH
  0 0 0 0 0 0 1   fed get pod web@good
  0 3 3 3 3 3 1   fed get pod web@good web@bad
  0 3 0 3 3 3 1   fed get deploy/web --subresource scale BOTH
  0 3 3 3 3 3 1   fed get pods --where STATUS!=Running --expect none BOTH
  0 3 3 3 3 3 1   fed get pod web --min-clusters 2 BOTH
  0 0 0 0 0 0 1   fed get pods --expect some BOTH
  4 4 4 4 4 4 1   fed get pods --expect none BOTH
  0 1 1 0 0 0 0   fed get pods --contexts good,bad
  0 3 3 3 3 3 1   fed problems -n default --older-than 1h BOTH
  0 3 3 4 4 4 1   fed problems -n default --older-than 0 BOTH
  0 3 0 3 3 3 1   fed find web BOTH
  0 3 3 3 3 3 1   fed find no-such-text BOTH
  0 3 0 3 3 3 1   fed watch pods -o json BOTH | head
  0 3 3 3 3 3 1   fed wait deploy/web --for=rollout --timeout 0 BOTH
  0 0 0 0 0 0 1   fed wait deploy/web --min-clusters 1 BOTH
  0 3 3 3 3 3 1   fed wait pod/absent --for=delete --timeout 0 BOTH
  4 4 4 4 4 4 1   fed wait pod/absent --timeout 0 BOTH
  0 3 3 4 4 3 1   fed wait cluster/bad --timeout 0
  0 3 0 3 3 3 1   fed describe pod web BOTH
  0 3 0 3 3 3 1   fed describe pod web --at 1ms --show-events=false BOTH
  0 3 0 3 3 3 1   fed events BOTH
  0 3 3 3 3 3 1   fed changes deploy/web -n default --since 1ms BOTH
  0 3 0 3 3 3 1   fed logs web BOTH
  0 3 0 3 3 3 1   fed logs deploy/web --sort-by time BOTH
  0 3 0 3 3 3 1   fed logs web -f BOTH | head
  0 3 3 3 3 3 1   fed diff deploy/web BOTH
  0 3 3 3 3 3 1   fed diff deploy/web --at 1ms BOTH
  0 3 3 3 3 3 1   fed diff deploy/web --since 1ms BOTH
  4 3 3 3 3 3 1   fed diff configmap/only-in-good BOTH
  0 3 0 3 3 3 1   fed top pods BOTH
  0 1 0 0 0 0 1   fed clusters BOTH
  0 1 0 0 0 0 1   fed clusters -w BOTH | head
  0 1 0 0 0 0 1   fed history BOTH
  0 1 0 4 4 4 4   fed diagnose BOTH
  0 0 0 0 0 0 1   fed hubs
  0 1 1 0 0 0 1   fed kubeconfig bad
  0 0 0 0 0 0 1   fed version
  0 0 0 0 0 0 0   fed options
  0 0 0 3 3 3 3   fed placements settings
  0 2 2 3 3 3 3   fed apply -f - --name settings --clusters good,bad
  0 1 1 3 3 3 3   fed rebalance spare
  0 1 1 0 0 0 3   fed pause running
  0 1 1 3 3 3 3   fed resume paused
  0 1 1 0 0 0 0   fed init --dry-run
  0 1 1 0 0 0 0   fed join bad --dry-run
  0 1 1 0 0 0 0   fed token bad
  3 1 1 3 3 3 3   fed rotate status
  0 0 0 0 0 0 0   fed grant --user carol
  0 1 1 0 0 0 0   fed grant --list -o json
  0 1 1 0 0 0 0   fed unjoin half-joined --yes
  0 1 1 0 0 0 0   fed uninstall --dry-run

  0 0 0 0 0 0 1   --context good get pods
  0 1 1 1 1 1 1   --context bad get pods
  0 1 1 1 1 1 1   --context bad logs web
  0 1 1 1 1 1 1   --context bad exec web -- true
  0 1 1 1 1 1 1   --context bad annotate --overwrite pod web seen=yes
  0 1 1 1 1 1 1   --context bad rollout status deploy web --timeout 5s
  0 1 1 1 1 1 1   --context bad auth can-i list pods

  0 0 0 0 0 0 1   --context fleet get pods
  0 1 1 1 1 1 1   --context fleet get pods --warnings-as-errors
  0 0 0 0 0 0 1   --context fleet get pod web@good -o json
  0 1 1 0 1 1 1   --context fleet get pod web@bad
  0 1 1 1 1 1 1   --context fleet get pod web@bad -o json
  0 0 0 1 1 1 1   --context fleet get configmap only-in-good -o json
  0 1 1 1 1 1 1   --context fleet wait pod/web@bad --for=jsonpath={.status.phase}=Running --timeout 5s
  0 1 1 1 1 1 1   --context fleet rollout status deploy/web@bad --timeout 5s
  0 1 1 1 1 1 1   --context fleet wait pod/absent@bad --for=delete --timeout 5s

  0 0 0 0 1 1 1   --context fleet-informer get pods -o json
  0 1 1 1 1 1 1   --context fleet-informer wait pod/web@bad --for=jsonpath={.status.phase}=Running --timeout 5s
  0 1 1 1 1 1 1   --context fleet-informer rollout status deploy/web@bad --timeout 5s

  0 0 0 1 1 1 1   --context fleet-strict get pods
  0 0 0 0 0 0 1   --context fleet-strict get pod web@good
  0 1 1 1 1 1 1   --context fleet-strict get pod web@bad
  0 0 0 1 1 1 1   --context fleet-strict wait pod -l app=web --for=jsonpath={.status.phase}=Running --timeout 5s
  0 0 0 1 1 1 1   --context fleet-strict rollout status deploy -l app=web --timeout 5s
`;

const rows = table
  .trim()
  .split(/\n+/)
  .map((line) => {
    const words = line.trim().split(/ +/);
    return { codes: words.slice(0, conditions.length).map(Number), words: words.slice(conditions.length) };
  });

const settings = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } });
const joinFlags = ['--interval', '1s', '--edit-namespaces', 'default'];
let fleet: Fleet;
let goodPod: Awaited<ReturnType<Fleet['controlPlane']['runPod']>>;
/** What `kubectl fed kubeconfig` printed for each user, while that user could see both clusters. */
const generated: Partial<Record<User, string>> = {};

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['good', 'bad'].map((name) => ({ name, controllers: false, joinFlags })),
  });
  for (const { name, api, runPod } of fleet.members.values()) {
    const pod = await runPod({ name: 'web', labels: { app: 'web' } });
    pod.log().append('ready');
    if (name === 'good') goodPod = pod;
    const web = { ...workload(1), metadata: { name: 'web', labels: { app: 'web' } } };
    await markReady(api, appsPath('default'), await api.post(appsPath('default'), web));
  }
  await fleet
    .member('good')
    .api.post('/api/v1/namespaces/default/configmaps', { metadata: { name: 'only-in-good' } });

  await Promise.all([...fleet.members.values()].map((member) => startMetrics(fleet.sandbox, member)));

  const grant = async (...flags: string[]) =>
    outputOf(await fleet.fed(['grant', '--user', 'bob', ...flags]), 'grant');
  const [wide, narrow] = await Promise.all([grant(), grant('--edit', '--clusters', 'good')]);
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: `${wide}\n---\n${narrow}` }), 'grant');
  for (const user of ['admin', 'bob'] as const) {
    const { stdout } = await waitFor(() => fleet.fed(['kubeconfig'], { user }), {
      until: ({ code }) => code === 0,
    });
    generated[user] = fleet.sandbox.write(`${user}-fleet.yaml`, stdout);
  }
  outputOf(await fleet.kubectl(['delete', '-f', '-'], { stdin: wide }), 'revoke');
  const apply = ['apply', '-f', '-', '--clusters', 'good,bad', '--wait'];
  await Promise.all(
    ['settings', 'spare', 'running', 'paused'].map(async (name) =>
      outputOf(await fleet.fed(apply, { stdin: settings.replace('settings', name) }), 'apply'),
    ),
  );
});

afterAll(() => fleet?.stop());

/** Reads until the command has said something of each cluster, then leaves, and gives it more to print. */
async function runIntoHead(args: string[], user: User, clusters: number): Promise<RunResult> {
  const child = fleet.spawnKubectl(args, { user });
  const [closed, stderr] = [once(child, 'close'), text(child.stderr!)];
  let stdout = '';
  child.stdout!.on('data', (chunk) => (stdout += chunk));
  const hasEnded = () => child.exitCode !== null;
  if (args[1] === 'watch') await waitFor(() => hasEnded() || stdout.split('"CLUSTER"').length > clusters);
  child.stdout!.destroy();
  await waitFor(async () => {
    goodPod.log().append('more');
    await fleet.member('good').api.patch('/api/v1/namespaces/default/pods/web', {
      metadata: { annotations: { at: `${Date.now()}` } },
    });
    return hasEnded();
  });
  return { code: (await closed)[0], stdout, stderr: await stderr };
}

function run(words: string[], condition: Condition): Promise<RunResult> {
  const user = condition === 'forbidden' || condition === 'hidden' ? 'bob' : 'admin';
  const both = condition === 'forbidden' ? ['--clusters', 'good,bad'] : [];
  const args = words.flatMap((word) => (word === 'BOTH' ? both : word));
  if (args.at(-1) === 'head') return runIntoHead(args.slice(0, -2), user, condition === 'hidden' ? 1 : 2);
  if (args[0] === 'fed') return fleet.kubectl(args, { user, stdin: settings });
  return fleet.kubectl(args, { env: { KUBECONFIG: generated[user] } });
}

async function expectColumn(condition: Condition) {
  const expected = rows.map(
    ({ words, codes }) => `${words.join(' ')}: ${codes[conditions.indexOf(condition)]}`,
  );
  const limit = pLimit(3);
  const seen = await limit.map(rows, async ({ words }, index) => {
    const { code, stderr } = await run(words, condition);
    const line = `${words.join(' ')}: ${code}`;
    return line === expected[index] ? line : `${line}\n${stderr}`;
  });
  expect(seen).toEqual(expected);
}

test('every command and every context has a row', async () => {
  const named = (first: string) =>
    new Set(rows.filter(({ words }) => words[0] === first).map(({ words }) => words[1]));
  expect(named('fed')).toEqual(new Set(commands.map(({ name }) => name)));
  const { contexts } = parse(outputOf(await fleet.fed(['kubeconfig']), 'kubeconfig'));
  expect(named('--context')).toEqual(new Set(contexts.map(({ name }: { name: string }) => name)));
});

const remembersBad = async () => (await fleet.fed(['get', 'pods,deploy', '--cached'])).code === 0;

/** Each builds on the one before. */
const enter: Record<Condition, () => unknown> = {
  healthy: () => waitFor(remembersBad),
  forbidden: () =>
    waitFor(async () => (await fleet.fed(['clusters', '--clusters', 'bad'], { user: 'bob' })).code === 1),
  hidden: () => {},
  async stale() {
    fleet.member('bad').relays.tunnel.refuse();
    await fleet.waitForState('bad', 'TunnelDown');
  },
  async missing() {
    await fleet.hub.restartEmpty('SIGKILL');
    await waitFor(
      async () => (await fleet.fed(['get', 'pods', '--cached', '--clusters', 'good'])).code === 0,
    );
    await fleet.waitForState('good', 'Ready');
    await fleet.waitForState('bad', 'TunnelDown');
  },
  async cloned() {
    await fleet.heal();
    await fleet.waitForState('bad', 'Ready');
    await (await startCopy(fleet, 'bad')).startAgent();
    await fleet.waitForState('bad', 'Unknown', { reason: 'ClonedCluster' });
  },
  'hub down': () => fleet.hub.stop('SIGKILL'),
};

test.each(conditions)('%s', async (condition) => {
  await enter[condition]();
  // A key without a MemberCluster gives `unjoin` something to remove, and adds no cluster to the other rows.
  const key = { metadata: { name: 'member-half-joined' } };
  await fleet.controlPlane.api.request('POST', '/api/v1/namespaces/fed-system/secrets', key);
  for (const [name, value] of Object.entries({ running: null, paused: 'true' })) {
    const metadata = { annotations: { [pausedAnnotation]: value } };
    await fleet.controlPlane.api.patch(placementPath('default', name), { metadata });
  }
  await expectColumn(condition);
});
