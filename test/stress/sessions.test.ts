import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import type { User } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const names = ['eu-1', 'us-1'];
/** It would end with 7, once its input is closed. */
const script = 'echo begun; read line; exit 7';
const patience = { timeout: 30_000 };
const kubeconfigs: Partial<Record<User, string>> = {};
const pods = {};
let fleet: Fleet;

const fed = async (line: string, user?: User) => outputOf(await fleet.fed(line.split(' '), { user }), line);
const grant = async (flags: string, verb = 'create') =>
  outputOf(await fleet.kubectl([verb, '-f', '-'], { stdin: await fed(`grant ${flags}`) }), verb);

/** Starts kubectl, with the user's fleet contexts unless it runs the plugin, and waits for its first output. */
async function start(user: User, line: string, env = {}) {
  const contexts = line.startsWith('fed ') ? {} : { KUBECONFIG: kubeconfigs[user] };
  const child = fleet.spawnKubectl(line.split(' '), { user, env: { ...contexts, ...env } });
  const run = { line, child, output: '', code: undefined };
  let hasBegun = false;
  child.stdout!.on('data', () => (hasBegun = true));
  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (bytes) => (run.output += bytes));
  void once(child, 'close').then(([code]) => (run.code = code));
  onTestFinished(() => void child.kill());
  await waitFor(() => hasBegun || run.code !== undefined, { what: line });
  expect(run).toMatchObject({ code: undefined });
  return run;
}

const overBothProtocols = (user: User, line: string) =>
  Promise.all(
    ['true', 'false'].map((value) =>
      start(user, line, { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: value, KUBECTL_PORT_FORWARD_WEBSOCKETS: value }),
    ),
  );

async function startShells(user: User, cluster: string) {
  const lines = ['exec -i web -- sh main', 'attach -i web'];
  return (
    await Promise.all(lines.map((line) => overBothProtocols(user, `--context ${cluster} ${line}`)))
  ).flat();
}

async function expectPrinted(run, output: RegExp) {
  await expect.poll(() => run.output, patience).toMatch(output);
}

async function expectEnded(runs, code: number, output: RegExp) {
  await expect
    .poll(() => runs.filter((run) => run.code === undefined).map(({ line }) => line), patience)
    .toEqual([]);
  for (const run of runs) {
    expect({ line: run.line, code: run.code, output: run.output }).toEqual({
      line: run.line,
      code,
      output: expect.stringMatching(output),
    });
  }
}

beforeAll(async () => {
  const joinFlags = ['--interval', '1s', '--edit-namespaces', 'default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, joinFlags })),
    hub: { startBalancer },
  });
  for (const name of names) {
    pods[name] = await fleet.member(name).runPod({ name: 'web', labels: { app: 'web' } });
    pods[name].log().append('begun');
    writeFileSync(`${pods[name].dir}/main`, script);
  }
  const grants = ['--user alice --edit', ...names.map((name) => `--user bob --edit --clusters ${name}`)];
  await Promise.all(grants.map((flags) => grant(flags)));
  for (const user of ['alice', 'bob'] as const)
    kubeconfigs[user] = fleet.sandbox.write(`elsewhere/${user}.yaml`, await fed('kubeconfig', user));
});
afterAll(() => fleet?.stop());

test("a grant for one cluster is revoked: its streams end within 30 s, and the other's go on", async () => {
  const [shells, kept, forwards, logs, watches, pluginWatch, pluginLogs, oneLog] = await Promise.all([
    startShells('bob', 'eu-1'),
    overBothProtocols('bob', '--context us-1 exec -i web -- sh main'),
    overBothProtocols('bob', '--context eu-1 port-forward --address 127.0.0.1 web :80'),
    Promise.all(
      ['eu-1 logs -f web', 'fleet logs -f web@eu-1'].map((line) => start('bob', `--context ${line}`)),
    ),
    Promise.all(
      ['eu-1', 'fleet', 'fleet-strict'].map((name) => start('bob', `--context ${name} get pods -w`)),
    ),
    start('bob', 'fed watch pods'),
    start('bob', 'fed logs -f -l app=web'),
    start('bob', 'fed logs -f -l app=web --clusters eu-1'),
  ]);
  await expectPrinted(pluginLogs, /eu-1.*begun/);
  await grant('--user bob --edit --clusters eu-1', 'delete');
  await Promise.all([
    expectEnded(shells, 1, /your rights in cluster "eu-1" were revoked/),
    expectEnded(forwards, 1, /lost connection/),
    expectEnded(logs, 1, /error/),
    // Whatever ends its watch, `kubectl get` exits 0. It does print the cause.
    expectEnded(watches, 0, /Forbidden +your rights in cluster "eu-1" were revoked/),
    expectPrinted(pluginWatch, /eu-1 is no longer watched/),
    expectPrinted(pluginLogs, /warning: eu-1\/web\/app could not be read/),
    expectEnded([oneLog], 3, /eu-1\/web\/app could not be read/),
  ]);

  for (const name of names) {
    pods[name].log().append(`later-in-${name}`);
    await fleet.member(name).createPods({ app: `later-in-${name}`, count: 1, status: 'Pending' });
  }
  for (const run of [pluginWatch, pluginLogs]) {
    await expectPrinted(run, /later-in-us-1/);
    expect(run.output).not.toContain('later-in-eu-1');
  }
  for (const { child } of kept) child.stdin!.end();
  await expectEnded(kept, 7, /^begun/);
});

test('init --max-session ends open streams with no restart of the hub, and the plugin resumes', async () => {
  const [execs, watches, pluginWatch, log] = await Promise.all([
    overBothProtocols('alice', '--context eu-1 exec -i web -- sh main'),
    Promise.all(['eu-1', 'fleet'].map((name) => start('alice', `--context ${name} get pods -w`))),
    start('alice', 'fed watch pods'),
    start('alice', '--context fleet logs -f web@eu-1'),
  ]);
  await fed('init --max-session 2s');
  await expectEnded([log], 1, /error/);
  await expectEnded(execs, 1, /after 2s .*--max-session/);
  await expectEnded(watches, 0, /Failure.*after 2s .*--max-session/);
  await fed('init --max-session=');
  await fleet.member('eu-1').createPods({ app: 'resumed', count: 1, status: 'Pending' });
  await expectPrinted(pluginWatch, /resumed-0/);
  expect(pluginWatch.output).not.toContain('warning');
});

test('a replica that stops fails every shell whose tunnel it holds or whose stream it passes on, and no other', async () => {
  const { hub } = fleet;
  const [holder, passer] = await Promise.all(['holder', 'passer'].map((name) => hub.addReplica(name)));
  const tunnel = fleet.member('eu-1').relays.tunnel;
  const { target } = tunnel;
  Object.assign(tunnel, { target: holder.agentPort }).cut();
  await waitFor(async () => JSON.parse(await fed('hubs -o json')).items, {
    until: (replicas) => replicas.find(({ name }) => name === holder.name)?.tunnels === 1,
  });
  tunnel.target = target;

  const shells = [];
  for (const [replica, cluster] of [
    [holder, 'eu-1'],
    [passer, 'us-1'],
    [hub, 'eu-1'],
    [hub, 'us-1'],
  ]) {
    // The control plane opens a new connection for each upgrade.
    hub.relays.api.target = replica.apiPort;
    shells.push(await startShells('alice', cluster));
  }
  expect(await Promise.all([holder.stop(), passer.stop()])).toEqual([0, 0]);
  const [atHolder, passedOn, throughOther, apart] = shells;
  await expectEnded([...atHolder, ...passedOn], 1, /the hub is stopping/);
  await expectEnded(throughOther, 1, /the tunnel closed/);
  for (const { child } of apart) child.stdin.end();
  await expectEnded(
    apart.filter(({ line }) => line.includes('exec')),
    7,
    /begun/,
  );
});

test.each([
  ['stops', 'SIGTERM', /the hub is stopping/],
  ['is killed', 'SIGKILL', /error/],
] as const)('a lone hub that %s fails every shell', async (_, signal, output) => {
  if (fleet.hub.pid === undefined) await fleet.hub.start();
  await waitFor(() => fleet.clusterState('us-1'), { until: (status) => status?.roundTripMs !== undefined });
  const shells = await startShells('alice', 'us-1');
  await fleet.hub.stop(signal);
  await expectEnded(shells, 1, output);
});
