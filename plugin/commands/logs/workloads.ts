/** `logs TYPE/NAME` reads the pods that the object selects. Its selector may differ from cluster to cluster. */
import { FedError } from '../../../shared/base/errors.ts';
import type { Answer, ClusterAnswer } from '../../../shared/fleet/answer.ts';
import { missingCluster } from '../../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import type { KubeObject, Pod } from '../../../shared/kube/objects.ts';
import {
  formatLabelSelector,
  type Labels,
  type LabelSelector,
  parseLabelSelector,
} from '../../../shared/kube/selectors.ts';
import { packPage } from '../../../shared/member/page.ts';
import type { Finding } from '../../cli/results.ts';
import { readPages } from '../../client/answer.ts';
import type { Targets } from '../../client/fleet/pins.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { groupBy, namesOf } from '../../output/coverage.ts';

export class WorkloadPods {
  readonly #fleet: Pick<SelectedFleet, 'list'>;
  readonly #allPods: boolean;
  /** The UID of the pod that is read in each cluster, so that following does not hop between pods. */
  readonly #chosen = new Map<string, string | undefined>();
  /** Whether a cluster had more pods than the one that is read. */
  hasLeftOut = false;

  constructor(fleet: Pick<SelectedFleet, 'list'>, allPods: boolean) {
    this.#fleet = fleet;
    this.#allPods = allPods;
  }

  /** Answers a query for one object, with the object's pods in its place. */
  readonly list: SelectedFleet['list'] = async (query, onWaiting) => {
    const answer = await this.#fleet.list(query, onWaiting);
    const owners = readPages(answer, ({ rows }, _, { name }) =>
      rows.map(({ object }) => ({ name, selector: selectorOf(object) })),
    );
    const groups = groupBy([...owners].flat(), ({ selector }) => selector ?? '');
    const found = await Promise.all(
      groups.map((group) =>
        this.#listPods(
          query,
          group[0].selector,
          group.map(({ name }) => name),
          onWaiting,
        ),
      ),
    );
    const pods = new Map(found.flat().map((cluster) => [cluster.coverage.name, cluster]));
    const clusters = answer.clusters.map((cluster) => pods.get(cluster.coverage.name) ?? cluster);
    return { ...answer, clusters };
  };

  async #listPods(
    query: FleetQuery,
    labelSelector: string | undefined,
    clusters: string[],
    onWaiting?: (clusters: string[]) => void,
  ): Promise<ClusterAnswer[]> {
    const fail = (name: string, error: FedError): ClusterAnswer => ({
      coverage: missingCluster(name, error),
      gaps: { unserved: [], absent: [] },
      parts: [],
    });
    if (labelSelector === undefined) {
      const error = new FedError(
        'BadRequest',
        `${objectOf(query)} has no pod selector; name a pod, or use -l`,
      );
      return clusters.map((name) => fail(name, error));
    }
    const ofPods: FleetQuery & Targets = {
      ...query,
      targets: [{ resource: 'pods', names: [] }],
      labelSelector,
      only: clusters,
    };
    const answer = await this.#fleet.list(ofPods, onWaiting);
    const narrowed = await Promise.all(answer.clusters.map((cluster) => this.#choose(cluster)));
    const byName = new Map(narrowed.map((cluster) => [cluster.coverage.name, cluster]));
    const gone = new FedError('UnknownCluster', 'it left the selection before its pods were listed');
    return clusters.map((name) => byName.get(name) ?? fail(name, gone));
  }

  async #choose(cluster: ClusterAnswer): Promise<ClusterAnswer> {
    if (this.#allPods) return cluster;
    const pages = readPages({ clusters: [cluster], hidden: 0 }, ({ rows }) =>
      rows.map(({ object }): Pod => object),
    );
    const pods = [...pages].flat().sort(byUsefulness);
    const [[best], [part]] = [pods, cluster.parts];
    if (!best || !part) return cluster;
    const { name } = cluster.coverage;
    const last = pods.find(({ metadata }) => metadata.uid === this.#chosen.get(name));
    // A Job that retries leaves its failed pod, and goes on in a new one.
    const retry = last && isFinished(last) ? pods.find((each) => !isFinished(each)) : undefined;
    const pod = retry ?? last ?? best;
    this.#chosen.set(name, pod.metadata.uid);
    this.hasLeftOut ||= pods.length > 1;
    const parts = [{ ...part, pages: [await packPage({ rows: [{ object: pod }] })] }];
    return { ...cluster, coverage: { ...cluster.coverage, items: 1 }, parts };
  }
}

/** Names the clusters that have the object and none of its pods, since no log at all must not pass for a quiet one. */
export function describePodless({ clusters }: Answer, query: FleetQuery): Finding[] {
  const coverages = clusters.map(({ coverage }) => coverage);
  const podless = coverages.filter(({ state, reason, items }) => state === 'fresh' && !reason && items === 0);
  if (podless.length === 0) return [];
  const isAll = coverages.every(({ state, items }) => state === 'fresh' && items === 0);
  return [
    { kind: isAll ? 'error' : 'note', message: `${objectOf(query)} has no pods in ${namesOf(podless)}` },
  ];
}

export function objectOf({ targets: [target] }: FleetQuery): string {
  return `${target?.resource}/${target?.names[0]}`;
}

/** A Service or a ReplicationController has plain labels, and other kinds have a label selector. */
function selectorOf(object: KubeObject): string | undefined {
  const { selector = {} } = (object as { spec?: { selector?: LabelSelector & Labels } }).spec ?? {};
  try {
    const isPlain = Object.values(selector).every((value) => typeof value === 'string');
    const text = formatLabelSelector(isPlain ? { matchLabels: selector } : selector);
    parseLabelSelector(text);
    return typeof selector === 'object' && text !== '' ? text : undefined;
  } catch {
    // A custom resource may mean anything by that field.
    return undefined;
  }
}

function isFinished({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Pods that have a log come first, then ready ones, then those that restarted most, and then the newest. */
function byUsefulness(a: Pod, b: Pod): number {
  const [first, second] = [scoresOf(a), scoresOf(b)];
  return second.map((score, index) => score - (first[index] ?? 0)).find(Boolean) ?? 0;
}

function scoresOf(pod: Pod): number[] {
  const { metadata, status = {} } = pod;
  return [
    Number(status.phase === 'Running'),
    Number(isFinished(pod)),
    Number(!metadata.deletionTimestamp),
    Number(status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false),
    Math.max(0, ...(status.containerStatuses ?? []).map(({ restartCount }) => restartCount)),
    Date.parse(metadata.creationTimestamp ?? ''),
  ];
}
