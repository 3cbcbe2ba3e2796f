/**
 * The controllers keep stored state in line with what the hub knows. All have one shape: event handlers add keys to a
 * `WorkQueue`, and a `reconcile` function reads the current state of one key and makes the writes that are due. If it
 * throws, the queue retries that key with backoff.
 *
 * | controller      | key                  | keeps up to date                                                |
 * | --------------- | -------------------- | --------------------------------------------------------------- |
 * | status.ts       | a cluster's name     | the status and the Events of a MemberCluster                    |
 * | finalizers.ts   | a cluster's name/UID | the finalizer that revokes a deleted cluster's key              |
 * | profiles.ts     | a cluster's name     | its ClusterProfile                                              |
 * | withdrawal.ts   | one for all          | the stored status that no replica confirms                      |
 * | files/          | a cluster's ID       | where its stored files live, and for how long                   |
 * | certificates.ts | one for all          | the listeners' certificates; `main.ts` starts it first          |
 * | rotation.ts     | one for all          | the phase of a rotation of the CA                               |
 * | placement/      | a Placement's UID    | its status, and its copies in the members                       |
 *
 * Every replica runs every controller. Two replicas can briefly both think that they own a key, so writes to objects
 * that have an owner are conditional. A key that fails delays no other. Nothing orders the writes of two controllers.
 *
 * To add a controller, follow `profiles.ts` and the steps in docs/architecture.md.
 */
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { ControllerContext } from './context.ts';
import { createFileController, type FileController } from './files/index.ts';
import { startFinalizerController } from './finalizers.ts';
import { PlacementController } from './placement/controller.ts';
import { startProfileController } from './profiles.ts';
import { startStatusController } from './status.ts';
import { startWithdrawalController } from './withdrawal.ts';

export { type FrontProxy, loadCertificates } from './certificates.ts';
export type { PlacementController } from './placement/controller.ts';
export { type CopyWrite, findCopyWrite } from './placement/undo-warnings.ts';
export { startRotationController } from './rotation.ts';
export { withdrawAtStop } from './withdrawal.ts';

interface Controllers {
  files: FileController;
  placements: PlacementController;
  /** Starts the controllers that need the whole fleet. Call it once the registry has loaded. */
  start(): void;
}

/** Call it before the registry loads, since some controllers must see every cluster arrive. */
export function createControllers(
  parts: Omit<ControllerContext, keyof Runtime | 'membership'>,
  runtime: Runtime,
): Controllers {
  const context = { ...parts, ...runtime, membership: parts.peers.membership };
  startStatusController(context);
  const files = createFileController(context);
  startFinalizerController(context, files);
  startProfileController(context);
  const placements = new PlacementController(context);
  return {
    files,
    placements,
    start() {
      files.start();
      placements.start();
      startWithdrawalController(context);
    },
  };
}
