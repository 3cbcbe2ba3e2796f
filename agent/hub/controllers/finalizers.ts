/**
 * Keeps a finalizer on every MemberCluster, so that a cluster cannot be deleted without its key being revoked, and the
 * annotation by which its stored files are found after a restore.
 */
import { stampedUidOf } from '../../../shared/api/cluster-id.ts';
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import { memberClusterType } from '../../../shared/api/member-cluster.ts';
import { firstUidAnnotation, hub, revokeFinalizer } from '../../../shared/api/names.ts';
import { TokenStore } from '../../../shared/api/reusable-token.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { retryBackoff } from '../../../shared/base/retry.ts';
import { outcomeLogger } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { decodeSecret } from '../../../shared/kube/secrets.ts';
import type { ControllerContext } from './context.ts';
import type { FileController } from './files/index.ts';

/** This is fewer than the status controller has, as statuses matter more when a whole fleet joins or leaves. */
const workers = 4;

export function startFinalizerController(
  context: ControllerContext,
  files: Pick<FileController, 'recordDepartures'>,
): void {
  const { api, registry, membership, log } = context;
  const clusters = api.resource(memberClusterType);
  const secrets = api.resource(builtIn.secrets, hub.namespace);
  const tokens = new TokenStore(api);
  const logOutcome = outcomeLogger(log, 'updating the finalizers of MemberClusters');
  const queue = new WorkQueue(reconcile, {
    ...context,
    workers,
    backoff: retryBackoff,
    onError: (error, key) => logOutcome(new FedError(error.code, `${key}: ${error.message}`)),
  });

  registry.onObject((object, isReleased) => {
    const { name, uid, finalizers = [] } = object.metadata;
    const hasFinalizer = finalizers.includes(revokeFinalizer);
    // A released cluster has no owner any more, so every replica finalizes it.
    if (isReleased ? hasFinalizer : !hasFinalizer && membership.owns(name)) queue.add(`${name}/${uid}`);
    // After an upgrade the whole fleet lacks the annotation, and statuses matter more.
    else if (!isReleased && stampedUidOf(object) === undefined && membership.owns(name))
      queue.addRateLimited(`${name}/${uid}`);
  });

  async function reconcile(key: string): Promise<void> {
    const [name = '', uid] = key.split('/');
    // The Secret is read first, so that it cannot belong to a newer cluster of the same name.
    const secret = await secrets.find(hub.enrolment(name));
    const cluster = await clusters.find(name);
    if (!cluster || cluster.metadata.uid !== uid) return;
    const { deletionTimestamp, resourceVersion, finalizers: before = [] } = cluster.metadata;
    // A retry may find the cluster deleted. Its key must stay until the registry releases it, which queues it again.
    const entry = registry.withLeaving.get(name);
    const isInRegistry = entry !== undefined && entry.object.metadata.uid === uid;
    const needsStamp = isInRegistry && !deletionTimestamp && stampedUidOf(cluster) === undefined;
    if (isInRegistry && before.includes(revokeFinalizer) && !needsStamp) return logOutcome();
    if (deletionTimestamp) {
      const issued = await tokens.list();
      // `unjoin` may have finished meanwhile, and a token that was issued after that may enrol the cluster again.
      if (issued.length > 0 && (await clusters.find(name))?.metadata.uid !== uid) return;
      const enrolment: Enrolment = secret ? decodeSecret(secret) : {};
      await tokens.bar(issued, name, enrolment.clusterUID);
    }
    if (deletionTimestamp && secret)
      await ignoreNotFound(
        secrets.delete(secret.metadata.name, { preconditions: { uid: secret.metadata.uid } }),
      );
    // Once the object is gone, a replica that starts later can learn of the deletion only from this record.
    if (deletionTimestamp) await files.recordDepartures();
    const others = before.filter((finalizer) => finalizer !== revokeFinalizer);
    const finalizers = deletionTimestamp ? others : [...others, revokeFinalizer];
    const stamp = needsStamp && { annotations: { [firstUidAnnotation]: entry.firstUid } };
    await ignoreNotFound(clusters.patch(name, { metadata: { resourceVersion, finalizers, ...stamp } }));
    logOutcome();
  }
}
