import { agent } from '../../../shared/api/names.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeList, KubeObject } from '../../../shared/kube/objects.ts';
import { accessConnection } from '../access-connection.ts';

/** Twice the places, since some of these pods may not be running. */
const limit = 4;
/** As for the agent's own objects, since the election waits for it. */
const timeoutMs = 5000;

/** The nodes of the DaemonSet's first few pods by name: a choice on which all pods agree without a write. */
export async function firstNodes(own: ApiClient, { clock, signal }: Runtime): Promise<string[]> {
  const api = new ApiClient(accessConnection(own, clock), timeoutMs);
  try {
    const { items } = await api.json<KubeList<KubeObject & { spec: { nodeName: string } }>>({
      path: `/api/v1/namespaces/${agent.namespace}/pods`,
      query: { labelSelector: 'app.kubernetes.io/name=fed-agent', fieldSelector: 'spec.nodeName!=', limit },
      signal,
    });
    return items.map(({ spec }) => spec.nodeName);
  } finally {
    await api.close();
  }
}
