/** The autoscalers of a member, which need not be a Placement's, so no watch of ours shows them. */
import type { Manifest } from '../../../shared/api/placement.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { autoscalerType } from '../../../shared/placement/autoscaling.ts';
import type { Site } from './site.ts';

/** The writes of this long share one list. An autoscaler that is newer than that has hardly set a count yet. */
const shareMs = 2000;

const recentLists = new WeakMap<Site, Map<string, Promise<Manifest[]>>>();

export async function listAutoscalers(site: Site, namespace: string): Promise<Manifest[]> {
  const path = `/apis/${autoscalerType.apiVersion}/namespaces/${namespace}/horizontalpodautoscalers`;
  const { items } = await site.send<KubeList<Manifest>>('GET', path);
  return items.map((item) => ({ ...item, ...autoscalerType }));
}

/** Only for a workload that has shown no sign of an autoscaler so far. */
export function recentAutoscalers(site: Site, namespace: string): Promise<Manifest[]> {
  const lists = recentLists.get(site) ?? new Map<string, Promise<Manifest[]>>();
  recentLists.set(site, lists);
  let list = lists.get(namespace);
  if (!list) {
    lists.set(namespace, (list = listAutoscalers(site, namespace)));
    site.clock.after(shareMs, () => lists.delete(namespace));
  }
  return list;
}
