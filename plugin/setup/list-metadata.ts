import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import type { KubeObject, ObjectMeta } from '../../shared/kube/objects.ts';

const headers = {
  accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
};

/** Leaves the content of Secrets on the server. Empty for a resource that is not served, or can only be created. */
export async function listMetadata(client: ApiClient, path: string): Promise<ObjectMeta[]> {
  try {
    const { items } = await client.json<{ items: KubeObject[] | null }>({ path, headers });
    return (items ?? []).map(({ metadata }) => metadata);
  } catch (error) {
    const { code, cause } = FedError.from(error);
    if (code === 'NotFound' || (cause instanceof Object && 'code' in cause && cause.code === 405)) return [];
    throw error;
  }
}
