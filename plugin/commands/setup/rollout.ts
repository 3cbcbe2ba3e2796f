/** What the rollouts of hub and agent have in common: why a pod does not run, and the way back. */

import type { ApiClient } from '../../../shared/kube/client.ts';
import { findCondition, type Pod } from '../../../shared/kube/objects.ts';
import { applyAll, deleteIfPresent, findStored, type SetupObject } from './manifests.ts';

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
