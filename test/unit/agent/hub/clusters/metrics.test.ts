import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { HubMetrics } from '../../../../../agent/hub/clusters/metrics.ts';
import type { ClusterHealth } from '../../../../../agent/hub/health/cluster-health.ts';
import { LinkTable } from '../../../../../agent/hub/links/link-table.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

function setUp(liveStatus = { heartbeatAgeMs: 1500, roundTripMs: 20, nodes: ['a'] }) {
  const clock = new ManualClock();
  const cluster = {
    status: { state: 'Ready' },
    liveStatus: { state: 'Offline', ...liveStatus },
    isOwned: true,
  } as ClusterHealth;
  const links = new LinkTable('eu-1', { clock });
  const entries = new Map([['eu-1', { name: 'eu-1', health: cluster, links }]]);
  const membership = { replicas: [{}], holdsLease: true, ranking: () => [] };
  const peers = { membership, linkTo: () => undefined };
  const [cache, loop] = [{ bytes: 1, maxBytes: 2 }, { recentMs: 0 }];
  const gossip = { isExcluded: false };
  const store = { health: { isChecked: true, bytes: 1, limit: 2 } };
  const metrics = new HubMetrics({ registry: { entries }, peers, gossip, cache, store, loop, clock });
  return {
    clock,
    cluster,
    links,
    entries,
    peers,
    gossip,
    store,
    metrics,
    scrape: () => metrics.registry.metrics(),
  };
}

test("a replica that the others have gone on without leaves its clusters' gauges to their new owner", async () => {
  const { gossip, scrape } = setUp();
  gossip.isExcluded = true;
  expect(await scrape()).not.toContain('fed_hub_cluster_state{');
});

test('a store that was not tried yet is neither healthy nor broken', async () => {
  const { store, scrape } = setUp();
  expect(await scrape()).toContain('fed_hub_store_problem{reason="Full"} 0\n');
  store.health.isChecked = false;
  expect(await scrape()).not.toContain('fed_hub_store_problem{');
});

test('a cluster is down, and then leaves the fleet', async () => {
  const { entries, scrape } = setUp();
  expect(await scrape()).toContain('fed_hub_cluster_state{member="eu-1",state="Offline"} 1');
  expect(await scrape()).toContain('fed_hub_cluster_state{member="eu-1",state="Ready"} 0');
  expect(await scrape()).toContain('fed_hub_cluster_heartbeat_age_seconds{member="eu-1"} 1.5\n');
  entries.clear();
  expect(await scrape()).not.toContain('eu-1');
});

test('a cluster moves to a replica that then falls silent', async () => {
  const { cluster, peers, scrape } = setUp();
  const link = { unreachableSince: undefined };
  cluster.isOwned = false;
  peers.linkTo = () => link;
  expect(await scrape()).not.toContain('fed_hub_cluster_state{');
  expect(await scrape()).toContain('fed_hub_unowned_clusters 0\n');
  link.unreachableSince = 0;
  expect(await scrape()).toContain('fed_hub_unowned_clusters 1\n');
});

test('a tunnel closes, and its bytes still count', async () => {
  const { links, scrape } = setUp();
  const first = new AbortController();
  links.traffic.addTunnel({ bytesRead: 100, bytesWritten: 1 }, first.signal);
  first.abort();
  links.traffic.addTunnel({ bytesRead: 20, bytesWritten: 2 }, new AbortController().signal);
  expect(await scrape()).toContain('tunnel_bytes_total{member="eu-1",direction="received"} 120\n');
  expect(await scrape()).toContain('tunnels_opened_total{member="eu-1"} 2\n');
});

test('a list has a stale cluster and a mistyped one', async () => {
  const { clock, metrics, scrape } = setUp();
  async function* events() {
    await clock.advance(300);
    yield { type: 'done', coverage: { name: 'eu-1', state: 'stale' } };
    yield { type: 'done', coverage: { name: 'typo', state: 'missing' } };
    yield { type: 'end' };
  }
  const passed = [];
  for await (const { type } of metrics.observeList(events())) passed.push(type);
  expect(passed).toEqual(['done', 'done', 'end']);
  expect(await scrape()).toContain('answers_total{member="eu-1",coverage="stale"} 1\n');
  expect(await scrape()).toContain('query_duration_seconds_sum{outcome="partial"} 0.3\n');
  expect(await scrape()).not.toContain('typo');
});

const read = (path: string) => readFileSync(path, 'utf8');
const dashboard = JSON.parse(read('manifests/monitoring/dashboard.json'));
const queries: string[] = [
  ...dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr)),
  ...parse(read('manifests/monitoring/alerts.yaml')).groups[0].rules.map(({ expr }) => expr),
  dashboard.templating.list[1].query,
];

test.each(queries)('the hub serves the metrics, labels and values of %s', async (query) => {
  const lines = (await setUp().scrape()).split('\n');
  const names = query.match(/\bfed_\w+/g)!;
  const seriesOf = (name: string) => lines.filter((line) => line.split(/[{ ]/)[0] === name);
  expect(names.filter((name) => seriesOf(name).length === 0)).toEqual([]);
  const series = names.flatMap(seriesOf).join('\n');
  for (const [, labels] of query.matchAll(/by \((.*?)\)/g))
    for (const label of labels.split(', ')) expect(series).toContain(`${label}="`);
  for (const [, label, values] of query.replaceAll('$member', 'eu-1').matchAll(/(\w+)[=!~]+"(.*?)"/g))
    for (const value of values.split('|')) expect(series).toContain(`${label}="${value}"`);
});

test('the manual names every metric and every alert', () => {
  const alerts = read('manifests/monitoring/alerts.yaml').match(/(?<=alert: )\w+/g)!;
  const names = setUp()
    .metrics.registry.getMetricsAsArray()
    .map(({ name }) => name);
  expect([...names, ...alerts].filter((name) => !read('docs/operations.md').includes(`\`${name}\``))).toEqual(
    [],
  );
});
