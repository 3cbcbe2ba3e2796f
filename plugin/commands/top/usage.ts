/** Reads the fleet's usage from each cluster's metrics API. A cluster that has none to give becomes missing. */
import { FedError } from '../../../shared/base/errors.ts';
import type { Answer, ClusterAnswer } from '../../../shared/fleet/answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { listAt, textAt, valueAt } from '../../../shared/kube/live-object.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { parseNanos } from '../../../shared/kube/quantity.ts';
import { readPages } from '../../client/answer.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { countOf } from '../../output/text.ts';

export const metricsGroup = 'metrics.k8s.io';

/** In billionths of a core and of a byte, so that sums are exact. */
export interface Usage {
  cpu: bigint;
  memory: bigint;
}

/** A pod or a node. */
export interface Consumer {
  cluster: string;
  namespace?: string;
  name: string;
  /** A node that has not been measured has none. */
  usage?: Usage;
  timestamp?: string;
  containers?: { name: string; usage: Usage }[];
  /** What a node has to give. */
  available?: Usage;
}

type Asked = Omit<FleetQuery, 'table' | 'detail'>;
type OnWaiting = (clusters: string[]) => void;

export interface Reading {
  query: FleetQuery;
  answer: Answer;
  consumers: Consumer[];
}

/** `asked` has one target, for the pods themselves. */
export async function readPods(fleet: SelectedFleet, asked: Asked, onWaiting?: OnWaiting): Promise<Reading> {
  const query: FleetQuery = { ...asked, targets: metricsOf(asked), table: false, detail: 'object' };
  const answer = await fleet.list(query, onWaiting);
  requireMetrics(answer);
  const pages = readPages(answer, ({ rows }, _, { name }) =>
    rows.map(({ object }): Consumer => {
      const containers = listAt(object, 'containers').map((container) => ({
        name: textAt(container, 'name'),
        usage: usageAt(container, 'usage'),
      }));
      return Object.assign(identify(object, name), { containers, usage: sumOf(containers) });
    }),
  );
  const consumers = [...pages].flat();
  await confirmIdle(fleet, asked, answer, onWaiting);
  return { query, answer, consumers };
}

/** A metrics server that cannot reach the kubelets answers with an empty list, just as it does for no pods. */
async function confirmIdle(
  fleet: SelectedFleet,
  asked: Asked,
  answer: Answer,
  onWaiting?: OnWaiting,
): Promise<void> {
  const empty = answer.clusters.filter(({ coverage }) => coverage.state === 'fresh' && coverage.items === 0);
  if (empty.length === 0) return;
  // A read by name takes no selector, so its phase is read from the object.
  const isNamed = asked.targets.some(({ names }) => names.length > 0);
  const fieldSelector = [asked.fieldSelector, 'status.phase=Running'].filter(Boolean).join();
  const query: FleetQuery = {
    ...asked,
    table: false,
    ...(isNamed ? { detail: 'object' } : { detail: 'identity', fieldSelector }),
  };
  const { clusters } = await fleet.list(query, onWaiting);
  for (const cluster of empty) {
    const pods = clusters.find(({ coverage }) => coverage.name === cluster.coverage.name);
    const pages = readPages({ clusters: pods ? [pods] : [], hidden: 0 }, ({ rows }) =>
      rows.filter(({ object }) => !isNamed || textAt(object, 'status', 'phase') === 'Running'),
    );
    const running = [...pages].flat().length;
    if (running > 0) markUnmeasured(cluster, countOf(running, 'running pod'));
    else if (pods?.coverage.state !== 'fresh') {
      const { reason = 'Forbidden', message = 'you may not read them' } = pods?.coverage ?? {};
      markMissing(
        cluster,
        reason,
        `its metrics API reports no pods, and the pods could not be read to confirm that: ${message}`,
      );
    }
  }
}

/** `asked` has one target, for the nodes themselves. `base` is the field of their status that percentages refer to. */
export async function readNodes(
  fleet: SelectedFleet,
  asked: Asked,
  base: 'allocatable' | 'capacity',
  onWaiting?: OnWaiting,
): Promise<Reading> {
  const query: FleetQuery = { ...asked, table: false, detail: 'object' };
  const answer = await fleet.list({ ...query, targets: [...query.targets, ...metricsOf(asked)] }, onWaiting);
  requireMetrics(answer);
  const consumers = answer.clusters.flatMap((cluster) => {
    const pages = readPages({ clusters: [cluster], hidden: 0 }, ({ rows }, { target }, { name }) =>
      rows.map(({ object }): Consumer => ({
        ...identify(object, name),
        ...(target === 0
          ? { available: usageAt(object, 'status', base) }
          : { usage: usageAt(object, 'usage') }),
      })),
    );
    const byName = new Map<string, Consumer>();
    for (const part of [...pages].flat()) byName.set(part.name, { ...byName.get(part.name), ...part });
    const nodes = [...byName.values()];
    cluster.coverage.items = nodes.length;
    if (nodes.length === 0 || nodes.some(({ usage }) => usage)) return nodes;
    markUnmeasured(cluster, countOf(nodes.length, 'node'));
    return [];
  });
  return { query, answer, consumers };
}

const metricsOf = ({ targets }: Asked): Asked['targets'] =>
  targets.map((target) => ({ ...target, resource: `${target.resource}.${metricsGroup}` }));

/** To `get`, a cluster that lacks a type has none of it. Its pods and nodes use CPU all the same. */
function requireMetrics({ clusters }: Answer): void {
  for (const cluster of clusters) {
    const { reason, message = '' } = cluster.coverage;
    if (reason === 'NotServed') {
      markMissing(cluster, reason, `it has no metrics API (${metricsGroup}); install metrics-server there`);
    } else if (reason === 'DiscoveryFailed' && message.includes(metricsGroup)) {
      markMissing(
        cluster,
        reason,
        `its metrics API (${metricsGroup}) is registered, but down; ${checkServer}`,
      );
    } else if (reason === 'APIError') {
      markMissing(cluster, reason, `reading its metrics failed: ${message}`);
    }
  }
}

const checkServer = 'check its metrics-server';

function markUnmeasured(cluster: ClusterAnswer, what: string): void {
  markMissing(
    cluster,
    'APIError',
    `its metrics API has no usage for ${what}; wait a minute if new, or ${checkServer}`,
  );
}

function markMissing(cluster: ClusterAnswer, reason: ClusterCoverage['reason'], message: string): void {
  const { asOf: _, ...coverage } = cluster.coverage;
  cluster.coverage = { ...coverage, state: 'missing', reason, message, items: 0 };
  cluster.parts = [];
}

function identify(object: KubeObject, cluster: string): Consumer {
  const [name, namespace] = [textAt(object, 'metadata', 'name'), textAt(object, 'metadata', 'namespace')];
  return {
    cluster,
    name,
    namespace: namespace || undefined,
    timestamp: textAt(object, 'timestamp') || undefined,
  };
}

function usageAt(holder: unknown, ...path: string[]): Usage {
  function read(resource: keyof Usage): bigint {
    const text = valueAt(holder, ...path, resource) ?? '0';
    const nanos = typeof text === 'string' ? parseNanos(text) : undefined;
    if (nanos !== undefined && nanos >= 0n) return nanos;
    throw new FedError('APIError', `it reports an amount of ${resource} that is no quantity`);
  }
  return { cpu: read('cpu'), memory: read('memory') };
}

export function sumOf(parts: { usage?: Usage }[]): Usage {
  const add = (resource: keyof Usage): bigint =>
    parts.reduce((sum, { usage }) => sum + (usage?.[resource] ?? 0n), 0n);
  return { cpu: add('cpu'), memory: add('memory') };
}

/** Puts the largest first, and those with no usage last. Ties keep their order. */
export function sortByUsage<T extends { usage?: Usage }>(parts: T[], resource: keyof Usage): T[] {
  const keyed = parts.map((part) => ({ part, key: part.usage?.[resource] ?? -1n }));
  return keyed.sort((a, b) => (a.key > b.key ? -1 : Number(a.key < b.key))).map(({ part }) => part);
}
