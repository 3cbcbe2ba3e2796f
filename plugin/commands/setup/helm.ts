/** Helm undoes, at its next upgrade or sync, what a command writes to an object of its own. So the commands refuse. */
import { FedError } from '../../../shared/base/errors.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';

/**
 * Throws if Helm manages the object, which `what` names. Pass one that `helm uninstall` deletes, since those that it
 * keeps also keep their labels. A chart that Argo CD renders has the label, but no release.
 */
export function refuseIfHelmManages(object: KubeObject | undefined, what: string, advice: string): void {
  const { labels, annotations, deletionTimestamp } = object?.metadata ?? {};
  if (labels?.['app.kubernetes.io/managed-by'] !== 'Helm' || deletionTimestamp) return;
  const release = annotations?.['meta.helm.sh/release-name'];
  const namespace = annotations?.['meta.helm.sh/release-namespace'];
  const owner = release && namespace ? `the Helm release ${namespace}/${release}` : 'a Helm chart';
  throw new FedError('Conflict', `nothing is changed, as ${owner} manages ${what}; ${advice}`);
}
