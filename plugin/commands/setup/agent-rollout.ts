/**
 * The rollout of an agent that works. Its DaemonSet starts a new pod beside each old one, so a bad image is no outage,
 * but on a full node the new pod would wait for ever. So `join` follows the rollout, makes room, and rolls back a failure.
 */

import type { V1ControllerRevision, V1DaemonSet } from '@kubernetes/client-node';
import { agent } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import {
  type BuiltIn,
  builtIn,
  defineResource,
  findCondition,
  type Pod,
} from '../../../shared/kube/objects.ts';
import { formatLabelSelector } from '../../../shared/kube/selectors.ts';
import { type SetupObject, type Workload } from './manifests.ts';
import { applyKeepingNodes, isReady, podProblem, saveObjects } from './rollout.ts';
import { undoOnFailure } from './undo.ts';

type DaemonSet = BuiltIn<V1DaemonSet>;
type Revision = BuiltIn<V1ControllerRevision>;

const revisionType = defineResource<Revision>('apps/v1', 'ControllerRevision', 'Namespaced');
export const hashLabel = 'controller-revision-hash';

export interface RolloutWait {
  timeoutMs: number;
  /** Called at each look that finds the rollout unfinished. */
  onWait?: () => void;
  /** Ends the wait as a failure. */
  signal?: AbortSignal;
}

interface Progress {
  /** Why the rollout has not ended, or undefined if it has. */
  problem: string | undefined;
  /** The old pods to delete, since their successors wait for their room. */
  inTheWay: Pod[];
}

/**
 * Tries the new pods with the old settings and no other change, so that a bad image leaves both the member and the
 * control plane as they were. Only the agent's own rights go first, since a new version may need more.
 */
export async function tryAgent(
  client: ApiClient,
  manifests: SetupObject[],
  wait: RolloutWait,
): Promise<void> {
  const stored = await findWorking(client, manifests);
  if (!stored) return;
  const daemonSet = structuredClone(daemonSetIn(manifests)) as Workload;
  const { annotations = {} } = daemonSet.spec.template.metadata;
  for (const key of Object.keys(annotations))
    annotations[key] = stored.spec?.template.metadata?.annotations?.[key] ?? '';
  const ownRole = manifests.filter(
    ({ kind, metadata }) => kind === 'Role' && metadata.namespace === agent.namespace,
  );
  await applyAgent(client, [...ownRole, daemonSet], wait);
}

/** Applies a member's manifests. If they replace pods that work, this waits for the new ones, or else rolls back. */
export async function applyAgent(
  client: ApiClient,
  manifests: SetupObject[],
  wait: RolloutWait,
): Promise<void> {
  const name = (await findWorking(client, manifests))?.metadata.name;
  if (!name) return await applyKeepingNodes(client, manifests);
  const restore = await saveObjects(
    client,
    manifests.filter(({ kind }) => kind === 'ConfigMap' || kind === 'DaemonSet'),
  );
  wait.signal?.throwIfAborted();
  let hasMadeRoom = false;
  const advance = async (): Promise<string | undefined> => {
    const { problem, inTheWay } = evaluateUpgrade(...(await readRollout(client, name)), hasMadeRoom);
    if (problem) wait.onWait?.();
    hasMadeRoom ||= inTheWay.length > 0;
    const pods = client.resource(builtIn.pods, agent.namespace);
    for (const { metadata } of inTheWay) await ignoreNotFound(pods.delete(metadata.name));
    return problem;
  };

  async function rollOut(): Promise<void> {
    await applyKeepingNodes(client, manifests);
    const problem = await poll(advance, (found) => !found, wait.timeoutMs, wait.signal);
    if (problem)
      throw new FedError(
        'Timeout',
        `the agent did not roll out in ${formatSeconds(wait.timeoutMs)}: ${problem}`,
      );
  }
  const rollBack = (): Promise<string> =>
    restore().then(
      () => `it was rolled back, and the old pods ${hasMadeRoom ? 'are starting again' : 'still serve'}`,
      (error: unknown) =>
        `it could not be rolled back (${FedError.from(error).message}), so run there: kubectl -n ${agent.namespace} rollout undo daemonset/${name}`,
    );
  await undoOnFailure(
    rollOut,
    rollBack,
    'fix the cause and repeat join, with a longer --timeout if it was only slow',
  );
}

export type Rollout = [DaemonSet, Revision[], Pod[]];

export async function readRollout(client: ApiClient, name: string): Promise<Rollout> {
  // This is read first, so that the pods are at least as new as what it has observed.
  const daemonSet = await client.resource(builtIn.daemonSets, agent.namespace).get(name);
  const labelSelector = formatLabelSelector({ matchLabels: daemonSet.spec?.selector.matchLabels });
  const [revisions, pods] = await Promise.all([
    client.resource(revisionType, agent.namespace).list({ labelSelector }),
    client.resource(builtIn.pods, agent.namespace).listAll({ labelSelector }),
  ]);
  return [daemonSet, revisions.items, pods.items];
}

/**
 * A rollout has ended when a new pod is ready and no old one still waits to be replaced. A node that is down, or has no
 * room for any agent, therefore holds up nothing.
 */
export function evaluateUpgrade(
  { metadata: { generation = 1 }, status }: DaemonSet,
  revisions: Revision[],
  pods: Pod[],
  hasMadeRoom: boolean,
): Progress {
  const waiting = 'its DaemonSet has not rolled out';
  if ((status?.observedGeneration ?? 0) < generation) return { problem: waiting, inTheWay: [] };
  const hash = revisions.toSorted((a, b) => a.revision - b.revision).at(-1)?.metadata.labels?.[hashLabel];
  const isNew = ({ metadata }: Pod): boolean => metadata.labels?.[hashLabel] === hash;
  const fresh = pods.filter((pod) => isNew(pod) && !pod.metadata.deletionTimestamp);
  const old = pods.filter((pod) => !isNew(pod) && isReady(pod));
  const byNode = new Map(fresh.map((pod) => [nodeOf(pod), pod]));
  const successors = old.flatMap((pod) => byNode.get(nodeOf(pod)) ?? []);
  const isProven = fresh.some(isReady);
  // A pod on a node that has since been tainted stays, and gets no successor.
  if (isProven && successors.length === 0 && old.length <= (status?.numberMisscheduled ?? 0))
    return { problem: undefined, inTheWay: [] };

  const blocking = old.filter((pod) => hasNoRoom(byNode.get(nodeOf(pod))));
  // Until the new pod has run somewhere, only one old pod is risked, and only if every node is full.
  const mayRisk = !hasMadeRoom && blocking.length === old.length && fresh.every(hasNoRoom);
  const suspects = (isProven ? successors : fresh).toSorted(
    (a, b) => Number(!a.spec?.nodeName) - Number(!b.spec?.nodeName),
  );
  return {
    problem: suspects.map(podProblem).find(Boolean) ?? waiting,
    inTheWay: isProven ? blocking : blocking.slice(0, Number(mayRisk)),
  };
}

function hasNoRoom(pod: Pod | undefined): boolean {
  return pod !== undefined && findCondition(pod, 'PodScheduled')?.reason === 'Unschedulable';
}

/** Until a DaemonSet's pod is scheduled, only its affinity names its node. */
function nodeOf({ spec }: Pod): string | undefined {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return spec?.nodeName ?? required?.nodeSelectorTerms[0]?.matchFields?.[0]?.values?.[0];
}

function daemonSetIn(manifests: SetupObject[]): SetupObject | undefined {
  return manifests.find(({ kind }) => kind === 'DaemonSet');
}

/** The stored form of the DaemonSet among these manifests, if it has a ready pod. */
export async function findWorking(
  client: ApiClient,
  manifests: SetupObject[],
): Promise<DaemonSet | undefined> {
  const name = daemonSetIn(manifests)?.metadata.name;
  const stored = name ? await client.resource(builtIn.daemonSets, agent.namespace).find(name) : undefined;
  return stored?.status?.numberReady ? stored : undefined;
}
