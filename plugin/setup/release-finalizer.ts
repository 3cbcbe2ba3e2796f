import { hasCode } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { mergePatch } from './write-objects.ts';

/** Takes one finalizer off an object that is being deleted. Returns those of others that still hold it. */
export async function releaseFinalizer(client: ApiClient, path: string, ours: string): Promise<string[]> {
  for (;;) {
    const object = await client.find<KubeObject>(path);
    if (!object?.metadata.deletionTimestamp) return [];
    const { resourceVersion, finalizers: all = [] } = object.metadata;
    const finalizers = all.filter((finalizer) => finalizer !== ours);
    try {
      await mergePatch(client, path, { metadata: { resourceVersion, finalizers } });
      return finalizers;
    } catch (error) {
      // A hub that is up does the same at the same moment.
      if (!hasCode(error, 'Conflict', 'NotFound')) throw error;
    }
  }
}
