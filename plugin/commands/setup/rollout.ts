/** What the rollouts of hub and agent have in common: where pods may run, why one does not, and the way back. */

import { isDeepStrictEqual } from 'node:util';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { findCondition, type Pod } from '../../../shared/kube/objects.ts';
import { applyAll, deleteIfPresent, findStored, type SetupObject, type Workload } from './manifests.ts';

/**
 * Applies manifests, and keeps the tolerations and node labels that someone has added to their workload. No flag sets
 * these, and an apply replaces each of the two whole, which would move the pods to other nodes.
 */
export async function applyKeepingNodes(client: ApiClient, manifests: SetupObject[]): Promise<void> {
  async function withStoredNodes(manifest: SetupObject): Promise<SetupObject> {
    if (manifest.kind !== 'Deployment' && manifest.kind !== 'DaemonSet') return manifest;
    const found = (await findStored(client, manifest)) as Partial<Workload> | undefined;
    const { nodeSelector, tolerations = [] } = found?.spec?.template.spec ?? {};
    const workload = structuredClone(manifest) as Workload;
    const { spec } = workload.spec.template;
    const missing = spec.tolerations?.filter(
      (own) => !tolerations.some((each) => isDeepStrictEqual(each, own)),
    );
    spec.tolerations = [...tolerations, ...(missing ?? [])];
    spec.nodeSelector = { ...nodeSelector, ...spec.nodeSelector };
    return workload;
  }
  await applyAll(client, await Promise.all(manifests.map(withStoredNodes)));
}

/**
 * Reads the stored form of these objects, and returns a function that puts it back. Rendering the old settings again
 * would not do, since another version of the plugin may have rendered them, and any difference replaces the pods.
 */
export async function saveObjects(client: ApiClient, manifests: SetupObject[]): Promise<() => Promise<void>> {
  const saved = await Promise.all(manifests.map((manifest) => findStored(client, manifest)));
  return async () => {
    for (const [index, manifest] of manifests.entries()) {
      const stored = saved[index];
      if (!stored) await deleteIfPresent(client, manifest);
      else {
        // Only our own labels, or the next apply would remove those of others.
        const keys = Object.keys(manifest.metadata.labels ?? {});
        const labels = Object.entries(stored.metadata.labels ?? {}).filter(([key]) => keys.includes(key));
        const metadata = { ...manifest.metadata, labels: Object.fromEntries(labels) };
        const spec = manifest.spec && stored.spec;
        await applyAll(client, [{ ...manifest, metadata, spec, data: stored.data }]);
      }
    }
  };
}

export function isReady(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && findCondition(pod, 'Ready')?.status === 'True';
}

/** Why a pod is not ready. A pod that is on its way out has no problem. */
export function podProblem(pod: Pod): string | undefined {
  if (pod.metadata.deletionTimestamp || isReady(pod)) return undefined;
  const subject = `pod ${pod.metadata.name}`;
  const states = pod.status?.containerStatuses?.map(({ state }) => state?.waiting ?? state?.terminated);
  const stopped = states?.find(Boolean);
  if (stopped) return `${subject} does not run (${describeCause(stopped)})`;
  const scheduled = findCondition(pod, 'PodScheduled');
  if (scheduled?.status === 'True') return `${subject} is not ready`;
  return `${subject} has no node${scheduled ? ` (${describeCause(scheduled)})` : ''}`;
}

export function describeCause({ reason, message }: { reason?: string; message?: string }): string {
  return [reason, message?.replaceAll(/\s+/g, ' ').trim()].filter(Boolean).join(': ');
}
