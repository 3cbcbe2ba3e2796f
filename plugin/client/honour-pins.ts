/** Every cluster is asked for the bare names, so what `NAME@CLUSTER` did not mean is dropped from the answer here. */
import type { Answer, ClusterAnswer } from '../../shared/fleet/answer.ts';
import type { Feed } from '../../shared/fleet/watch-events.ts';
import { standsFor } from '../../shared/member/resolve-resource.ts';
import { namesByPart } from './answer.ts';
import {
  clustersNamedIn,
  meantIn,
  type Named,
  type PinnedTarget,
  requireCluster,
  type Targets,
} from './fleet/pins.ts';
import type { SelectedFleet, WatchInput } from './fleet/selected-fleet.ts';

/** Makes a fleet answer with each pinned name only from its own clusters. */
export function honourPins(fleet: SelectedFleet): SelectedFleet {
  const [list, watch] = [fleet.list.bind(fleet), fleet.watch.bind(fleet)];
  fleet.list = async (query, onWaiting) => keepMeant(await list(query, onWaiting), query);
  fleet.watch = (query, position, signal) => {
    const events = watch(query, position, signal);
    return clustersNamedIn(query).length > 0 ? keepMeantFeeds(events, query) : events;
  };
  return fleet;
}

function keepMeant(answer: Answer, query: Targets): Answer {
  const named = clustersNamedIn(query);
  if (named.length === 0) return answer;
  const nameOf = namesByPart(answer);
  const coverages = answer.clusters.map(({ coverage }) => coverage);
  for (const typed of named) requireCluster(coverages, typed);

  function narrow(cluster: ClusterAnswer): ClusterAnswer {
    if (cluster.coverage.state === 'missing') return cluster;
    const isMeant = (target: PinnedTarget | undefined, name: string | undefined): boolean =>
      !target?.pins || !name || meantIn(coverages, target, name).includes(cluster.coverage);
    const parts = cluster.parts.filter((part) => isMeant(query.targets[part.target], nameOf.get(part)));
    const others = query.targets.flatMap((target) =>
      target.names.filter((name) => !isMeant(target, name)).map((name) => `${target.resource}/${name}`),
    );
    const absent = cluster.gaps.absent.filter((key) => !others.includes(key));
    const items = cluster.coverage.items - (cluster.parts.length - parts.length);
    const { reason, message: _, ...rest } = cluster.coverage;
    const notFound = absent.length > 0 && { reason, message: `${absent.join(', ')} not found` };
    const coverage = reason === 'NotFound' ? { ...rest, ...notFound } : cluster.coverage;
    return { ...cluster, coverage: { ...coverage, items }, gaps: { ...cluster.gaps, absent }, parts };
  }
  return { ...answer, clusters: answer.clusters.map(narrow) };
}

async function* keepMeantFeeds(
  events: AsyncIterable<WatchInput>,
  query: Targets,
): AsyncGenerator<WatchInput> {
  let clusters: Named[] | undefined;
  const kept = new Map<string, Set<string>>();
  function isMeant(cluster: string, { key, resource }: Feed): boolean {
    const name = key.slice(key.indexOf('/') + 1);
    return query.targets.some(
      (target) =>
        standsFor(target.resource, resource) &&
        target.names.includes(name) &&
        meantIn(clusters ?? [], target, name).some((each) => each.name === cluster),
    );
  }
  for await (const event of events) {
    if (event.type === 'selected') {
      if (!clusters) for (const typed of clustersNamedIn(query)) requireCluster(event.clusters, typed);
      clusters = event.clusters;
    }
    if (event.type === 'feeds') {
      const feeds = event.feeds.filter((feed) => isMeant(event.cluster, feed));
      kept.set(event.cluster, new Set(feeds.map(({ key }) => key)));
      yield { ...event, feeds };
    } else if (!('feed' in event) || kept.get(event.cluster)?.has(event.feed)) yield event;
  }
}
