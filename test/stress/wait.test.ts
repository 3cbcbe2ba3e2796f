import { afterAll, beforeAll, expect, test } from 'vitest';
import { appsPath, job, jobsPath, workload } from '../e2e/support/placements.ts';
import { startWatch, type Watch } from '../e2e/support/start-watch.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const names = ['eu-1', 'us-1'];
let fleet: Fleet;

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: 'workloads' as const })),
  });
  for (const member of fleet.members.values()) {
    member.drivePods();
    await member.api.post(appsPath('default'), workload(1));
  }
});
afterAll(() => fleet?.stop());

/** The exit code, and each cluster's state and reason. */
const summarize = (code: unknown, json: string, stderr: string): string => {
  if (json === '') return `${code as number} ${stderr}`;
  const rows = JSON.parse(json).clusters.map(({ name, state, reason }) => `${name} ${state} ${reason}`);
  return `${code as number} ${rows.join(', ')}`;
};

async function wait(args: string): Promise<string> {
  const { code, stdout, stderr } = await fleet.fed(`wait ${args} -o json`.split(' '));
  return summarize(code, stdout, stderr);
}

const start = (args: string) => startWatch(fleet, `wait ${args} -o json`);
const ending = async (watch: Watch) => summarize(await watch.exited, watch.lines.join('\n'), watch.stderr());

/** Restarts the hub once each wait has named the dead tunnel, which proves that its watch is open, and ends the outage. */
async function interruptHub(...watches: Watch[]): Promise<void> {
  const says = (text: string) =>
    Promise.all(watches.map((watch) => watch.until(text, () => watch.stderr().includes(text))));
  await says('us-1 is missing');
  await fleet.hub.restart('SIGKILL');
  await fleet.heal();
  await Promise.all(names.map((name) => says(`${name} is in sync`)));
}

const setImage = (cluster: string, image: string, spec = {}) =>
  fleet.member(cluster).api.patch(`${appsPath('default')}/web`, {
    spec: { ...spec, template: { spec: { containers: [{ name: 'main', image }] } } },
  });

test('a single check gives each answer, through the hub and directly', async () => {
  const rolledOut = '0 eu-1 Satisfied RolledOut, us-1 Satisfied RolledOut';
  expect(await wait('deploy/web --for=rollout --contexts eu-1,us-1')).toBe(rolledOut);
  const cases = {
    'deploy/web --image docker.io/library/web:1 --timeout 0': rolledOut,
    'deploy/web --image web:2 --timeout 0': '4 eu-1 Waiting OtherImage, us-1 Waiting OtherImage',
    'deploy/web@us-1 --for=condition=Available': '0 us-1 Satisfied ConditionMet',
    'pods -l app=wbe --timeout 300ms': '4 eu-1 Waiting NotFound, us-1 Waiting NotFound',
    'deploy/web --min-clusters 3': '4 eu-1 Satisfied RolledOut, us-1 Satisfied RolledOut',
    'job/migrate@eu-1 deploy/web --min-clusters 1': expect.stringMatching(/^2 error: .*on its own/),
    'deploy/web --for=delete -n defualt': '3 eu-1 Satisfied Absent, us-1 Satisfied Absent',
    'deplyo/web --for=delete': expect.stringMatching(/^1 error: .*"deplyo" is not served/),
    'cluster --all': '0 eu-1 Satisfied Ready, us-1 Satisfied Ready',
    'cluster/eu-9 --timeout 0': '4 eu-9 Waiting NotFound',
    'cluster/eu-1 -n capi': expect.stringMatching(/^2 error: .*clusters.cluster.x-k8s.io/),
    'clusters.cluster.x-k8s.io/eu-1 --timeout 0': expect.stringMatching(/^1 error: .*is not served/),
  };
  const seen = await Promise.all(Object.keys(cases).map(async (args) => [args, await wait(args)]));
  expect(Object.fromEntries(seen)).toEqual(cases);
});

test('a link that has died silently proves nothing', async () => {
  fleet.member('us-1').relays.tunnel.blackHole();
  const [ofObjects, ofCluster] = await Promise.all([
    wait('deploy/web --timeout 1s --request-timeout 2s'),
    wait('cluster/us-1 --timeout 0 --request-timeout 2s'),
  ]);
  expect(ofObjects).toMatch(/^3 us-1 Unknown \w+, eu-1 Satisfied RolledOut$/);
  expect(ofCluster).toMatch(/^(3 us-1 Unknown \w+|4 us-1 Waiting TunnelDown)$/);
  fleet.member('us-1').relays.tunnel.refuse();
});

test('waits outlast an outage and a restart of the hub, and see a release and a Job that vanishes', async () => {
  using release = start('deploy/web --for=rollout --image web:2 --request-timeout 3s');
  using migration = start('job/migrate --request-timeout 3s');
  await interruptHub(release, migration);

  for (const name of names) {
    const { api } = fleet.member(name);
    expect([release.child.exitCode, migration.child.exitCode]).toEqual([null, null]);
    await setImage(name, 'web:2');
    await api.post(jobsPath('default'), job('migrate', { ttlSecondsAfterFinished: 0 }));
    await waitFor(async () => (await api.get(jobsPath('default'))).items.length === 0);
  }
  expect(await ending(release)).toBe('0 eu-1 Satisfied RolledOut, us-1 Satisfied RolledOut');
  expect(await ending(migration)).toBe('0 eu-1 Satisfied Succeeded, us-1 Satisfied Succeeded');
});

test('a failure that waiting cannot fix ends the wait', async () => {
  await fleet.member('us-1').api.post(jobsPath('default'), job('broken', { image: 'fail' }));
  await setImage('eu-1', 'stuck:3', { progressDeadlineSeconds: 1 });
  expect(
    await Promise.all([wait('job/broken --for=condition=Complete'), wait('deploy/web --image stuck:3')]),
  ).toEqual([
    '4 us-1 Failed Failed, eu-1 Waiting NotFound',
    '4 eu-1 Failed ProgressDeadlineExceeded, us-1 Waiting OtherImage',
  ]);
});
