/** What the commands for Placements say and exit with when a Placement is not simply placed. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { renderGrant } from '../../plugin/commands/setup/grant.ts';
import { formatManifests } from '../../plugin/commands/setup/manifests.ts';
import {
  placementPolicy,
  rebalanceAnnotation,
  revisionAnnotation,
  rollbackPrefix,
} from '../../shared/api/placement.ts';
import { appsPath, createPlacement, markReady, workload } from '../e2e/support/placements.ts';
import { startWatch } from '../e2e/support/start-watch.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf, type RunResult } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;

beforeAll(async () => {
  const joinFlags = ['--interval', '1s', '--edit-namespaces', 'default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['m1', 'm2'].map((name) => ({ name, controllers: false, labels: { env: 'prod' }, joinFlags })),
  });
  for (const { api } of [fleet.controlPlane, fleet.member('m1')])
    await api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  outputOf(await fleet.member('m1').join({ flags: ['--edit-namespaces', 'default,shop'] }), 'join');
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'closed' } });
});
afterAll(() => fleet?.stop());

const fed = (line: string, options?: CommandOptions) => fleet.fed(line.split(' '), options);
const apply = (flags: string, ...manifests: object[]) =>
  fed(`apply -f - ${flags}`.trim(), { stdin: formatManifests(manifests) });
const stored = (name: string) => fleet.controlPlane.api.get(placementPath('default', name));
const configMap = (name: string, colour = 'blue') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data: { colour },
});
const configMapPath = (name: string) => `/api/v1/namespaces/default/configmaps/${name}`;
const colourIn = async (cluster: string, name: string) =>
  (await fleet.member(cluster).api.get(configMapPath(name))).data.colour;

/** The pattern is matched against stdout and then stderr. */
async function expectExit(running: Promise<RunResult>, code: number, pattern: RegExp) {
  const { code: seen, stdout, stderr } = await running;
  expect({ code: seen, output: stdout + stderr }).toEqual({ code, output: expect.stringMatching(pattern) });
}

/** With no time limit, a wait that does not end by itself fails the test. */
const wait = '--wait --timeout 0';

test('a selector that takes in a cluster which lacks the namespace is not Ready', async () => {
  const flags = '-n shop --cluster-selector env=prod';
  await expectExit(
    apply(`${flags} --dry-run`, configMap('half')),
    3,
    /m2 is missing.*would be placed on 1 of 2/s,
  );
  await expectExit(
    apply(`${flags} ${wait}`, configMap('half')),
    4,
    /placed on 1 of 2.*by waiting: m2: it lacks shop/s,
  );
  await expectExit(apply(flags, configMap('half')), 3, /unchanged.*placed on 1 of 2/s);
  const { code, stdout } = await fed('placements -n shop -o json');
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 3,
    complete: false,
    items: [{ verdict: { state: 'NotReady' }, status: { unplaced: [{ name: 'm2' }] } }],
  });
});

test('a Placement that no cluster fits never exits 0', async () => {
  await expectExit(apply('-n closed', configMap('nowhere')), 3, /no cluster fits/);
  await Promise.all([
    expectExit(apply(`-n closed ${wait}`, configMap('nowhere')), 4, /no cluster fits/),
    expectExit(fed('placements -n closed'), 3, /NotReady +<none>.*no cluster fits/),
  ]);
});

test('an object that a member refuses fails apply, a repeat of it, its dry run and rebalance', async () => {
  const role = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'Role',
    metadata: { name: 'wide' },
    rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }],
  };
  const flags = '--clusters m1 --validate=false';
  const refused = /m1 is missing \(NotApplied\).*placed on 0 of 1/s;
  await expectExit(apply(flags, role), 3, refused);
  await Promise.all([
    expectExit(apply(flags, role), 3, refused),
    expectExit(apply(`${flags} --dry-run`, role), 3, refused),
    expectExit(apply(`${flags} ${wait}`, role), 4, refused),
  ]);
  await expectExit(fed('rebalance wide'), 3, refused);
});

test('a repeated apply passes as soon as the cause of a refusal is fixed in the member', async () => {
  const { api } = fleet.member('m1');
  await api.post(configMapPath(''), configMap('taken'));
  await expectExit(apply('--clusters m1 --validate=false', configMap('taken')), 3, /was not made by this/);
  await api.delete(configMapPath('taken'));
  await expectExit(apply(wait, configMap('taken')), 0, /unchanged.*is Ready/s);
});

test('a failed Job is placed, is shown as failed, and ends --wait', async () => {
  const spec = { restartPolicy: 'Never', containers: [{ name: 'main', image: 'job:1' }] };
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'once' },
    spec: { template: { spec } },
  };
  await expectExit(apply('--clusters m1', job), 0, /placed on 1 of 1/);
  const waited = apply(wait, job);
  const conditions = ['FailureTarget', 'Failed'].map((type) => ({
    type,
    status: 'True',
    reason: 'BackoffLimitExceeded',
  }));
  await fleet.member('m1').api.patch('/apis/batch/v1/namespaces/default/jobs/once/status', {
    status: { startTime: new Date().toISOString(), failed: 1, conditions },
  });
  await expectExit(waited, 4, /by waiting: m1: Job\/once/);
  await expectExit(fed('placements once'), 0, /once +Failed +m1/);
});

test('a cluster that max leaves out is shown, and fails nothing', async () => {
  const spec = { manifests: [configMap('single')], clusters: { names: ['m1', 'm2'], max: 1 } };
  await createPlacement(fleet.controlPlane.api, 'default', 'single', spec);
  await expectExit(apply(wait, configMap('single')), 0, /is Ready.*left out on purpose: m2/s);
  await expectExit(fed('placements single'), 0, /single +Ready +m2 +- +no +OverMax/);
});

test('a pause keeps an edit and holds back an apply, until it is resumed', async () => {
  await expectExit(apply('--clusters m1,m2', configMap('held')), 0, /placed on 2 of 2/);
  await expectExit(fed('pause held'), 0, /^placement\/held paused/);
  await fleet.member('m1').api.patch(configMapPath('held'), { data: { colour: 'red' } });
  await Promise.all([
    expectExit(fed('pause held'), 0, /already paused/),
    expectExit(apply('', configMap('held', 'green')), 3, /is paused.*fed resume held -n default/),
    expectExit(fleet.kubectl(['__complete', 'fed', 'resume', 'he']), 0, /^held\n/),
  ]);
  await Promise.all([
    expectExit(fed(`rebalance held ${wait}`), 4, /it is paused/),
    expectExit(fed('placements held'), 3, /held +Paused +m1/),
  ]);
  expect([await colourIn('m1', 'held'), await colourIn('m2', 'held')]).toEqual(['red', 'blue']);
  await expectExit(fed('resume held'), 0, /resumed.*placed on 2 of 2/s);
  expect([await colourIn('m1', 'held'), await colourIn('m2', 'held')]).toEqual(['green', 'green']);
  await expectExit(fed(`resume held ${wait}`), 0, /is not paused.*is Ready/s);
});

test('resume returns only once an edit made during the pause is undone', async () => {
  await expectExit(fed('pause held'), 0, /paused/);
  await fleet.member('m1').api.patch(configMapPath('held'), { data: { colour: 'red' } });
  await expectExit(fed(`resume held ${wait}`), 0, /is Ready/);
  expect(await colourIn('m1', 'held')).toBe('green');
});

test('a paused Placement that is deleted keeps its copies until it is resumed', async () => {
  await expectExit(fed('pause held'), 0, /paused/);
  await fleet.controlPlane.api.delete(placementPath('default', 'held'));
  await expectExit(fed('pause held'), 0, /already paused/);
  await expectExit(fed('placements held'), 0, /Paused.*it is deleted, but its copies stay/);
  expect(await colourIn('m1', 'held')).toBe('green');
  await expectExit(fed('resume held'), 0, /placement\/held deleted/);
  await expect(colourIn('m1', 'held')).rejects.toThrow('404');
});

test('newer copies are overwritten only by a confirmed rebalance or a new apply', async () => {
  /** As a restore of the control plane leaves it. */
  async function getAhead(revision: number) {
    const metadata = { annotations: { [revisionAnnotation]: `${revision}` } };
    await fleet.member('m1').api.patch(configMapPath('old'), { metadata, data: { colour: 'new' } });
    await waitFor(async () => (await stored('old')).status.clusters[0].newerRevision === revision);
  }
  const token = async () => (await stored('old')).metadata.annotations?.[rebalanceAnnotation];
  await expectExit(apply('--clusters m1', configMap('old')), 0, /placed on 1 of 1/);
  await getAhead(50);
  await Promise.all([
    expectExit(fed('rebalance old', { stdin: 'y\n' }), 2, /will roll them back.*add --yes/s),
    expectExit(fed('placements old'), 3, /m1 is missing \(NewerCopies\)/),
    expectExit(fed(`resume old ${wait}`), 4, /by waiting: m1: .*newer/),
    expectExit(apply('--dry-run', configMap('old')), 0, /would overwrite/),
  ]);
  expect([await token(), await colourIn('m1', 'old')]).toEqual([undefined, 'new']);
  await expectExit(fed('rebalance old --yes'), 0, /will roll them back.*placed on 1 of 1/s);
  expect(await colourIn('m1', 'old')).toBe('blue');
  await expectExit(fed('rebalance old --yes'), 0, /placed on 1 of 1/);
  expect(await token()).not.toContain(rollbackPrefix);

  for (const [revision, colour] of [
    [100, 'blue'],
    [200, 'green'],
  ] as const) {
    await getAhead(revision);
    await expectExit(apply('', configMap('old', colour)), 0, /configured.*overwrites.*m1/s);
    expect(await colourIn('m1', 'old')).toBe(colour);
  }
});

test('the share of a cluster whose tunnel is cut waits for it, and so does --wait', async () => {
  fleet.member('m2').relays.tunnel.refuse();
  await fleet.waitForState('m2', 'TunnelDown');
  const web = workload(10);
  await expectExit(apply('--weights m1=1,m2=9', web), 3, /m2 is missing \(TunnelDown\).*placed on 1 of 2/s);
  await expectExit(apply('--wait --timeout 300ms', web), 4, /is not Ready after/);
  const waited = apply(wait, web);
  await fleet.heal();
  for (const [name, replicas] of Object.entries({ m1: 1, m2: 9 })) {
    const { api } = fleet.member(name);
    const copy = await waitFor(() => api.get(`${appsPath('default')}/web`));
    expect(copy.spec.replicas).toBe(replicas);
    await markReady(api, appsPath('default'), copy);
  }
  await expectExit(waited, 0, /is Ready/);
  await fleet.controlPlane.api.delete(placementPath('default', 'web'));
});

test('a rebalance that has not warned of a rollback does none, and fails when the hub finds newer copies', async () => {
  await expectExit(apply('--clusters m2', configMap('unseen')), 0, /placed on 1 of 1/);
  fleet.member('m2').relays.tunnel.refuse();
  await fleet.waitForState('m2', 'TunnelDown');
  const metadata = { annotations: { [revisionAnnotation]: '50' } };
  await fleet.member('m2').api.patch(configMapPath('unseen'), { metadata, data: { colour: 'new' } });
  const waited = fed(`rebalance unseen --yes ${wait}`);
  await waitFor(async () => (await stored('unseen')).status.rebalanced);
  await fleet.heal();
  await expectExit(waited, 4, /m2 is missing \(NewerCopies\)/);
  expect(await colourIn('m2', 'unseen')).toBe('new');
});

test('an author who sees one cluster and may not watch still gets the truth', async () => {
  const subject = { kind: 'User', name: 'alice' } as const;
  const grant = formatManifests(renderGrant({ subject, namespace: 'shop', clusters: ['m1'], edit: true }));
  const stdin = grant.replaceAll(/^ +- watch\n/gm, '');
  expect(stdin).not.toContain('watch');
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin }), 'grant');
  const user = 'alice';
  await waitFor(async () => (await fed('clusters', { user })).code === 0);
  const hers = { user, stdin: formatManifests([configMap('hers')]) } as const;
  await Promise.all([
    expectExit(fed('apply -n shop -f - --clusters m1', hers), 0, /placed on 1 of 1/),
    expectExit(fed('placements -n shop half', { user }), 3, /m2 +- +no +NamespaceNotAllowed/),
  ]);
});

test('--wait outlasts a restart of the control plane', async () => {
  using waited = startWatch(fleet, `apply -f - --clusters m1 ${wait}`);
  waited.child.stdin!.end(formatManifests([workload(1, { name: 'slow' })]));
  const { api } = fleet.member('m1');
  const { apiServer } = fleet.controlPlane;
  const copy = await waitFor(() => api.get(`${appsPath('default')}/slow`));
  await waited.until('the wait to begin', () => waited.stderr().includes('waiting: '));
  await apiServer.stop('SIGKILL');
  await waited.until('the outage to show', () => waited.stderr().includes('waiting: no hub confirms'));
  await apiServer.start();
  await markReady(api, appsPath('default'), copy);
  expect([await waited.exited, waited.lines.at(-1)]).toEqual([0, 'placement/slow is Ready']);
  await fleet.waitForState('m2', 'Ready');
});

test('a frozen Placement never exits 0, and a rebalance is not failed by the status before it', async () => {
  const { api } = fleet.controlPlane;
  const bindings = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings';
  const { spec } = await api.get(`${bindings}/${placementPolicy}`);
  await api.delete(`${bindings}/${placementPolicy}`);
  await Promise.all([
    expectExit(apply('--clusters m1', configMap('frozen')), 3, /policy.*not in force/),
    expectExit(apply(`--clusters m1 ${wait}`, configMap('awaited')), 4, /by waiting:.*kubectl fed init/),
  ]);
  await api.post(bindings, { metadata: { name: placementPolicy }, spec });
  await expectExit(apply(wait, configMap('frozen')), 4, /by waiting:.*fed rebalance frozen/);
  await expectExit(fed(`rebalance frozen ${wait}`), 0, /is Ready/);
});

test('unjoin tells of a paused Placement, of claims that stay, and of a Placement that names the cluster', async () => {
  const claim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'data' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  };
  const placed = await Promise.all([
    apply('--clusters m1,m2', configMap('still')),
    apply('--cluster-selector env=prod', claim),
  ]);
  for (const result of placed) outputOf(result, 'apply');
  const { api } = fleet.member('m1');
  await api.patch('/api/v1/namespaces/default/persistentvolumeclaims/data/status', {
    status: { phase: 'Bound' },
  });
  outputOf(await fed('pause still'), 'pause');
  const { code, stderr } = await fed('unjoin m2 --yes');
  expect(stderr).toContain('default/still names m2, so it will not be Ready');
  expect(stderr).toMatch(/default\/still: is paused.*default\/still stays in m2/s);
  expect(stderr).toContain('default/data is removed from m2, apart from what holds its data');
  expect(stderr).not.toContain('default/data names m2');
  expect(code).toBe(0);
  expect(await colourIn('m2', 'still')).toBe('blue');
  await expectExit(fed(`resume still ${wait}`), 4, /by waiting: m2: it is not in the fleet/);
});
