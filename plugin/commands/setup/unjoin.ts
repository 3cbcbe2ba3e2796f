import { memberClusterType } from '../../../shared/api/member-cluster.ts';
import { fieldManager, revokeFinalizer } from '../../../shared/api/names.ts';
import { leaveAnnotation, type LeaveMode } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { ignoreNotFound } from '../../../shared/kube/resource-client.ts';
import type { Flags } from '../../cli/command.ts';
import { checkName, confirm, requireTerminal } from '../../cli/input.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { printLine } from '../../cli/terminal.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { unjoinOptions } from './command.ts';
import { requireHubSettings } from './hub-settings.ts';
import { leaveInOrder, planLeaving, reportCopies } from './leaving.ts';
import { removeAgentCommands } from './manifests.ts';
import { deleteEnrolment, readEnrolment, releaseFinalizer } from './registration.ts';

/** Needs only the control plane's API server, so a key can be revoked while the hub is down. */
export async function runUnjoin(flags: Flags<typeof unjoinOptions>, [name = '']: string[]): Promise<Outcome> {
  checkName(name, 'cluster');
  if (!flags.yes) requireTerminal('add --yes to unjoin');
  await using controlPlane = await openControlPlane(flags);
  const { client, context } = controlPlane;
  const clusters = client.resource(memberClusterType);
  const cluster = await clusters.find(name);
  if (!cluster && !(await readEnrolment(client, name))) {
    await requireHubSettings(controlPlane);
    throw new FedError('UnknownCluster', `there is no cluster ${name}; see: kubectl get memberclusters`);
  }
  const mode = leaveModeOf(flags);
  const leaving = await planLeaving(controlPlane, name, mode);
  const question = `Remove ${name} from the fleet of "${context}" and revoke its key?`;
  if (!flags.yes) await confirm(question, `${name} stays joined`);

  if (cluster && leaving.waits) await leaveInOrder(controlPlane, cluster);
  else if (cluster && mode) {
    const patch = { metadata: { annotations: { [leaveAnnotation]: mode } } };
    // The cluster is gone if an earlier unjoin has just finished.
    await ignoreNotFound(clusters.patch(name, patch, { fieldManager }));
  }
  // The name may have been joined again during the wait, and that key is not ours to revoke.
  const current = await clusters.find(name);
  if (!current || current.metadata.uid === cluster?.metadata.uid) {
    await deleteEnrolment(client, name);
    await ignoreNotFound(clusters.delete(name));
  } else if (!leaving.waits) {
    throw new FedError('Conflict', `${name} was joined again meanwhile; repeat this to unjoin that cluster`);
  }
  const holders = await releaseFinalizer(clusters, name, revokeFinalizer);
  await reportCopies(controlPlane, name, leaving);
  const lines = [
    `Cluster ${name} is unjoined, and its key is revoked.`,
    ...holders.map((finalizer) => `Its MemberCluster stays until the finalizer ${finalizer} is done.`),
    'To remove its agent:',
    ...removeAgentCommands,
  ];
  for (const line of lines) await printLine(line);
  return { coverage: 'none' };
}

function leaveModeOf({ force, keepWorkloads }: Flags<typeof unjoinOptions>): LeaveMode | undefined {
  if (force) return 'force';
  return keepWorkloads ? 'keep-workloads' : undefined;
}
