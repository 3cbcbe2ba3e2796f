import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { apiVersion } from '../../shared/api/names.ts';
import { definitionsPath, memberClustersPath, profilesPath } from '../harness/paths.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { profileDefinition } from './support/profile-definition.ts';

// The tests tell one story, in order: an outage, a hub that is killed, and an unjoin.
let fleet: Fleet;
let port: number;
const releases: (() => unknown)[] = [];

beforeAll(async () => {
  port = await reservePort({ defer: (release) => releases.push(release) });
  fleet = await startFleet({
    controlPlane: { controllers: false },
    hub: { flags: [`--metrics-listen=127.0.0.1:${port}`] },
    members: [{ name: 'eu-1', controllers: false, joinFlags: ['--interval=1s'] }],
  });
});
afterAll(async () => {
  await fleet?.stop();
  for (const release of releases) release();
});

const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
const scrape = async () => (await get('/metrics')).text();

function watchClusters(...flags: string[]) {
  const child = fleet.spawnFed(['clusters', '-w', ...flags]);
  onTestFinished(() => void child.kill());
  const seen = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) child[name]!.on('data', (chunk) => (seen[name] += chunk));
  const shows = (pattern: RegExp) => waitFor(() => seen, { until: ({ stdout }) => pattern.test(stdout) });
  return { seen, shows };
}

test('the hub serves its probes, and counts a query', async () => {
  const answers = await Promise.all(['/healthz', '/readyz', '/other'].map(get));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 404]);
  outputOf(await fleet.fed(['get', 'namespaces']), 'get');
  const metrics = await scrape();
  expect(metrics).toContain('fed_hub_cluster_state{member="eu-1",state="Ready"} 1\n');
  expect(metrics).toContain('fed_hub_query_duration_seconds_count{outcome="complete"} 1\n');
  expect(metrics).toMatch(/^fed_hub_cluster_round_trip_seconds{member="eu-1"} \d/m);
  expect(metrics).toMatch(/^fed_hub_cluster_tunnel_bytes_total{member="eu-1",direction="received"} \d{4}/m);
});

const profilePath = `${profilesPath}/eu-1`;
const profileShows = (name: string, conditions: string) =>
  waitFor(() => fleet.controlPlane.api.get(`${profilesPath}/${name}`), {
    until: ({ status }) =>
      status?.conditions.map((each) => `${each.type}=${each.status}/${each.reason}`).join() === conditions,
    what: conditions,
    timeoutMs: 20_000,
  });
const healthy = 'ControlPlaneHealthy=True/Ready,Joined=True/Joined';

test("a ClusterProfile CRD that comes late is filled and kept true, beside another manager's profile", async () => {
  const { api } = fleet.controlPlane;
  expect(fleet.hub.logs()).not.toMatch(/clusterprofile|customresourcedefinitions/i);
  await api.post(definitionsPath, profileDefinition);
  const profile = await profileShows('eu-1', healthy);
  expect(profile).toMatchObject({
    metadata: { labels: { 'x-k8s.io/cluster-manager': 'kubectl-fed' } },
    spec: { displayName: 'eu-1', clusterManager: { name: 'kubectl-fed' } },
    status: { version: { kubernetes: (await fleet.member('eu-1').api.get('/version')).gitVersion } },
  });

  const foreign = await api.post(profilesPath, {
    apiVersion: profile.apiVersion,
    kind: profile.kind,
    metadata: { name: 'us-1', labels: profile.metadata.labels },
    spec: { clusterManager: { name: 'other' } },
  });
  for (const name of ['us-1', 'ap-1'])
    await api.post(memberClustersPath, { apiVersion, kind: 'MemberCluster', metadata: { name } });
  await api.patch(profilePath, { metadata: { labels: null }, spec: { displayName: 'edited' } });
  await api.patch(`${profilePath}/status`, { status: { conditions: [] } });
  await profileShows('ap-1', 'ControlPlaneHealthy=Unknown/Pending,Joined=False/Pending');
  expect(await profileShows('eu-1', healthy)).toMatchObject({
    metadata: { labels: profile.metadata.labels },
    spec: profile.spec,
  });

  await api.delete(profilePath);
  for (const name of ['us-1', 'ap-1']) await api.delete(`${memberClustersPath}/${name}`);
  await profileShows('eu-1', healthy);
  await waitFor(async () => (await api.request('GET', `${profilesPath}/ap-1`)).status === 404);
  expect(await api.get(`${profilesPath}/us-1`)).toEqual(foreign);
});

test('clusters -w follows an outage and a killed hub, and the cluster keeps its series', async () => {
  const member = fleet.member('eu-1');
  const { seen, shows } = watchClusters();
  const direct = watchClusters('--contexts=eu-1', '-o', 'json');
  await shows(/^CLUSTER .*\neu-1 +Ready /);
  member.relays.tunnel.refuse();
  await shows(/eu-1 +TunnelDown .*\n$/);
  expect(await scrape()).toContain('fed_hub_cluster_state{member="eu-1",state="TunnelDown"} 1\n');
  await profileShows('eu-1', 'ControlPlaneHealthy=Unknown/TunnelDown,Joined=True/Joined');
  await member.heal();
  await shows(/eu-1 +Ready .*\n$/);
  await waitFor(() => fleet.controlPlane.api.get(`${memberClustersPath}/eu-1`), {
    until: ({ status }) => status.history.at(-2).state === 'TunnelDown',
  });

  await fleet.hub.stop('SIGKILL');
  await shows(/eu-1 +Unknown .* HubUnreachable\n$/);
  expect(seen.stderr).toContain('warning: lost the connection to the hub; retrying: the hub is down');
  await fleet.hub.start();
  await shows(/eu-1 +Ready .*\n$/);
  expect(seen.stderr).toContain('the hub answers again');
  await direct.shows(/\n/);
  expect(JSON.parse(direct.seen.stdout)).toMatchObject({
    type: 'ADDED',
    object: { status: { state: 'Ready' } },
  });
});

test('history has the outage from before the restart, and the time with no hub', async () => {
  await waitFor(() => fleet.controlPlane.api.get(`${memberClustersPath}/eu-1`), {
    until: ({ status }) => status.history.at(-2).state === 'Unknown',
  });
  const [json, table, unknown] = await Promise.all([
    fleet.fed(['history', '-o', 'json']),
    fleet.fed(['history', 'eu-1']),
    fleet.fed(['history', 'eu-9']),
  ]);
  const [{ changes }] = JSON.parse(outputOf(json, 'history')).items;
  expect(changes.map(({ state }) => state).join(' ')).toMatch(/Ready TunnelDown Ready Unknown Ready$/);
  expect(table.stdout).toMatch(/^eu-1 +p*=+T+=*\?+=* +Ready$/m);
  expect(table.stdout).toMatch(/TunnelDown .* its tunnel is not/);
  expect(unknown).toMatchObject({ code: 1, stderr: expect.stringContaining('no cluster named "eu-9"') });
});

test('a hub that cannot join the membership is not ready', async () => {
  const { api } = fleet.controlPlane;
  const role = '/apis/rbac.authorization.k8s.io/v1/namespaces/fed-system/roles/fed-hub';
  const { rules } = await api.get(role);
  const readOnly = (rule) =>
    rule.resources.includes('leases') ? { ...rule, verbs: ['list', 'watch'] } : rule;
  const isReady = () =>
    get('/readyz').then(
      ({ ok }) => ok,
      () => false,
    );
  await fleet.hub.stop('SIGKILL');
  await api.patch(role, { rules: rules.map(readOnly) });
  const from = fleet.hub.logs().length;
  const started = fleet.hub.start();
  await waitFor(() => fleet.hub.logs().includes("renewing this replica's Lease fails", from));
  expect(await isReady()).toBe(false);
  await api.patch(role, { rules });
  await Promise.all([started, waitFor(isReady)]);
  await fleet.waitForState('eu-1', 'Ready');
});

test('an unjoined cluster loses its series and its ClusterProfile', async () => {
  await fleet.controlPlane.kubectl(['delete', 'membercluster', 'eu-1']);
  await waitFor(scrape, { until: (metrics) => metrics.includes('fed_hub_clusters 0\n') });
  expect(await scrape()).not.toContain('eu-1');
  await waitFor(async () => (await fleet.controlPlane.api.request('GET', profilePath)).status === 404);
});

test("uninstall takes the hub's ClusterProfiles along, and no others", async () => {
  const { api } = fleet.controlPlane;
  await api.post(memberClustersPath, { apiVersion, kind: 'MemberCluster', metadata: { name: 'ap-1' } });
  await profileShows('ap-1', 'ControlPlaneHealthy=Unknown/Pending,Joined=False/Pending');
  expect(fleet.hub.logs()).not.toMatch(/(clusterprofiles|customresourcedefinitions) fails/i);
  outputOf(await fleet.fed(['uninstall', '--yes']), 'uninstall');
  // The hub still runs, but without rights it cannot publish them again.
  await waitFor(() => /Lease fails: .*forbidden/.test(fleet.hub.logs()));
  expect((await api.get(profilesPath)).items).toMatchObject([{ metadata: { name: 'us-1' } }]);
});
