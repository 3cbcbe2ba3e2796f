import pLimit from 'p-limit';
import { hub, queryGroup } from '../../shared/api/names.ts';
import type { KubeObject, ObjectMeta } from '../../shared/kube/objects.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import { discover, groupVersionPath } from '../../shared/member/discover.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { ControlPlane } from '../control-plane.ts';
import { listMetadata } from './list-metadata.ts';
import { hubLabel } from './manifest.ts';

/** A control plane may serve hundreds of resources. */
const concurrentLists = 8;
const namedAtMost = 3;
/** Kubernetes puts these in every namespace. */
const automatic = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

/** Deleting the hub's namespace deletes all that is in it, so that must be known to be no more than `ours`. */
export async function whyKeepNamespace(
  { client, timeoutMs }: ControlPlane,
  ours: KubeObject[],
): Promise<string | undefined> {
  using scope = new Scope().setDeadline(systemClock, timeoutMs, () => 'discovery gave no answer');
  const catalogue = await discover({ api: client, clock: systemClock, timeoutMs, signal: scope.signal });
  const failed = catalogue.failedGroups.find((group) => group !== queryGroup);
  if (failed !== undefined) return `the API ${failed} does not answer, and may have objects in it`;

  const uids = new Set(ours.map(({ metadata }) => metadata.uid));
  async function listOthers({ group, version, plural, kind }: ApiResource): Promise<string[]> {
    const root = groupVersionPath({ group, version });
    const items = await listMetadata(client, `${root}/namespaces/${hub.namespace}/${plural}`);
    return items
      .filter((metadata) => !uids.has(metadata.uid) && !isDerived(kind, metadata))
      .map(({ name }) => `${kind} ${name}`)
      .filter((object) => !automatic.includes(object));
  }
  const resources = catalogue.resources.filter(({ namespaced, kind }) => namespaced && kind !== 'Event');
  const others = [...new Set((await pLimit(concurrentLists).map(resources, listOthers)).flat())];
  if (others.length === 0) return undefined;
  const more = others.length > namedAtMost ? ` and ${others.length - namedAtMost} more` : '';
  return `it holds what init did not make: ${others.slice(0, namedAtMost).join(', ')}${more}`;
}

/** Not stored, like a pod's metrics, or on its way out, or made by a controller from an object of ours. */
function isDerived(kind: string, { uid, deletionTimestamp, labels, ownerReferences }: ObjectMeta): boolean {
  if (!uid || deletionTimestamp) return true;
  return labels?.[hubLabel.key] === hubLabel.value && (ownerReferences !== undefined || kind === 'Endpoints');
}
