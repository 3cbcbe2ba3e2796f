import { clusterIdOf, recordDepartures } from '../../../shared/api/cluster-id.ts';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { fieldManager, revokeFinalizer } from '../../../shared/api/names.ts';
import {
  isFrozen,
  isPaused,
  leaveAnnotation,
  leaveLimitMs,
  type LeaveMode,
  type Placement,
  placementLabel,
} from '../../../shared/api/placement.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { FedError, hasCode, ignoreNotFound } from '../../../shared/base/errors.ts';
import { poll, systemClock } from '../../../shared/base/runtime.ts';
import { findCondition } from '../../../shared/kube/objects.ts';
import type { Candidate, Schedule } from '../../../shared/placement/schedule.ts';
import type { Flags } from '../../cli/command.ts';
import { checkName, confirm, requireTerminal } from '../../cli/input.ts';
import { type Outcome, printLine, report } from '../../cli/results.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { askLiveFleet, listCandidates, predictSchedule } from '../../client/live-fleet.ts';
import { commandFor, hasCopiesIn, readPlacements, titleOf } from '../../client/placements.ts';
import { countOf, listClusters } from '../../output/text.ts';
import type { unjoinOptions } from './command.ts';
import { refuseIfHelmManages } from './helm.ts';
import { requireHubSettings } from './hub-settings.ts';
import { removeAgentCommands } from './manifests.ts';
import {
  barFromTokens,
  deleteEnrolment,
  readEnrolment,
  recordUnjoin,
  releaseFinalizer,
  whenUnjoined,
} from './registration.ts';

/** Long enough for another replica to take over, and for the hub to act on its own limit before we do. */
const hubGraceMs = 30_000;

interface Leaving {
  placements: Placement[];
  /** Whether the key is kept until the hub has removed the copies. */
  waits: boolean;
}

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
    const time = await whenUnjoined(client, name);
    if (time === undefined)
      throw new FedError('UnknownCluster', `there is no cluster ${name}; see: kubectl get memberclusters`);
    await printLine(`Cluster ${name} is already gone: it was unjoined at ${time}, and has no key.`);
    return { coverage: 'none' };
  }
  const mode = leaveModeOf(flags);
  // An urgent revocation must not wait for a change to a chart.
  if (mode !== 'force') {
    const advice = 'remove it from that chart, or add --force to revoke its key now';
    refuseIfHelmManages(cluster, `the MemberCluster ${name}`, advice);
  }
  const leaving = await planLeaving(controlPlane, name, mode);
  const question = `Remove ${name} from the fleet of "${context}", revoke its key and delete its stored history?`;
  if (!flags.yes) await confirm(question, `${name} stays joined`);

  // This comes first, since the hub finishes an unjoin that is interrupted. A revocation must not depend on it.
  await recordUnjoin(client, name).catch(() => {});
  if (cluster && leaving.waits) await leaveInOrder(controlPlane, cluster);
  else if (cluster && mode) {
    const patch = { metadata: { annotations: { [leaveAnnotation]: mode } } };
    // The cluster is gone if an earlier unjoin has just finished.
    await ignoreNotFound(clusters.patch(name, patch, { fieldManager }));
  }
  // The name may have been joined again during the wait, and that key is not ours to revoke.
  const current = await clusters.find(name);
  if (!current || current.metadata.uid === cluster?.metadata.uid) {
    await barFromTokens(client, name);
    await deleteEnrolment(client, name);
    await ignoreNotFound(clusters.delete(name));
  } else if (!leaving.waits) {
    throw new FedError('Conflict', `${name} was joined again meanwhile; repeat this to unjoin that cluster`);
  }
  // A running hub records this too, so the right to do it is needed only while there is none.
  if (cluster) await recordDepartures(client, new Map([[clusterIdOf(cluster), true]])).catch(() => {});
  const holders = await releaseFinalizer(clusters, name, revokeFinalizer);
  await reportCopies(controlPlane, name, leaving);
  const lines = [
    `Cluster ${name} is unjoined, and its key is revoked.`,
    'The hub deletes its last-known data and its history.',
    ...holders.map((finalizer) => `Its MemberCluster stays until the finalizer ${finalizer} is done.`),
    'To remove its agent (under Helm, after helm uninstall):',
    ...removeAgentCommands,
  ];
  for (const line of lines) await printLine(line);
  return { coverage: 'none' };
}

function leaveModeOf({ force, keepWorkloads }: Flags<typeof unjoinOptions>): LeaveMode | undefined {
  if (force) return 'force';
  return keepWorkloads ? 'keep-workloads' : undefined;
}

/** Tells the user what will move. It asks the hub only if some Placement involves the cluster. */
async function planLeaving(plane: ControlPlane, name: string, mode?: LeaveMode): Promise<Leaving> {
  const all = await readPlacements(plane).catch((error: unknown) => {
    if (hasCode(error, 'HubNotInstalled')) return [];
    if (!hasCode(error, 'Forbidden')) throw error;
    if (!mode)
      throw new FedError(
        'Forbidden',
        `you may not list the Placements that would move; add --force to unjoin ${name} regardless`,
      );
    report(`warning: you may not list Placements; any copies in ${name} stay there`);
    return [];
  });
  const placements = all.filter((placement) => hasCopiesIn(placement, name));
  // A Placement that would lack the cluster in the real fleet also lacks it in an empty one, which needs no request.
  const naming = all.filter((placement) => willMiss(placement, name, []));
  if (placements.length + naming.length === 0) return { placements, waits: false };
  // An urgent revocation must not wait for a hub that hangs.
  const live =
    mode === 'force' ? new FedError('Cancelled', 'the hub was not asked') : await askLiveFleet(plane);
  const fleet = await listCandidates(plane, live);
  for (const placement of naming.filter((each) => willMiss(each, name, fleet)))
    report(
      `warning: ${titleOf(placement)} names ${name}, so it will not be Ready until it is applied without that name`,
    );
  if (placements.length === 0) return { placements, waits: false };
  report(`Placements in ${name}:`);
  for (const placement of placements) report(`  ${describeLeaving(placement, name, fleet)}`);
  if (mode) report(`Their copies will keep running in ${name}, beside any replacements.`);
  else if (live instanceof FedError) {
    report(`warning: ${live.message}`);
    report(`Their copies will keep running in ${name}, and nothing moves until a hub runs.`);
  } else if (!placements.every(isPaused))
    report('A copy is removed once its replacements are ready. One with none stays, and so do claims.');
  return { placements, waits: !mode && !(live instanceof FedError) };
}

/** Deletes the MemberCluster, and returns once the hub has let it go, has run out of time or is gone. */
async function leaveInOrder(plane: ControlPlane, cluster: MemberCluster): Promise<void> {
  const { name, uid } = cluster.metadata;
  const clusters = plane.client.resource(memberClusterType);
  await ignoreNotFound(clusters.delete(name));
  report(
    `Waiting for the hub, ${formatAge(leaveLimitMs)} at most. It goes on without this command; --force ends the wait.`,
  );
  let answeredAt = systemClock.now();
  async function isOver(): Promise<boolean> {
    const { metadata } = (await clusters.find(name)) ?? {};
    if (metadata?.uid !== uid || !metadata?.finalizers?.includes(revokeFinalizer)) return true;
    const live = await askLiveFleet(plane);
    if (!(live instanceof FedError)) answeredAt = systemClock.now();
    const isHubGone = live instanceof FedError && systemClock.now() - answeredAt > hubGraceMs;
    if (isHubGone) report(`warning: ${live.message}`);
    return isHubGone;
  }
  await poll(isOver, Boolean, leaveLimitMs + hubGraceMs);
}

/** A copy counts as removed only when its Placement's status no longer knows of it. */
async function reportCopies(
  plane: ControlPlane,
  name: string,
  { placements, waits }: Leaving,
): Promise<void> {
  for (const placement of waits ? await readPlacements(plane) : placements) {
    const { namespace, uid } = placement.metadata;
    if (!placements.some(({ metadata }) => metadata.uid === uid)) continue;
    const left = placement.status?.leftBehind?.find((each) => each.name === name);
    if (!left && !hasCopiesIn(placement, name)) {
      report(`${titleOf(placement)} is removed from ${name}.`);
      continue;
    }
    const kinds = new Set(placement.spec.manifests.map(({ kind }) => kind.toLowerCase()));
    // A claim stays even after it has left the manifests.
    if (left?.reason === 'ClaimsKept') kinds.add('persistentvolumeclaim');
    // The hub's message would advise a resume, which can no longer reach this cluster.
    const why = isPaused(placement) && left?.reason !== 'ClaimsKept' ? 'it is paused' : left?.message;
    report(
      left?.reason === 'ClaimsKept'
        ? `warning: ${titleOf(placement)} is removed from ${name}, apart from what holds its data (${why}). To see it:`
        : `warning: ${titleOf(placement)} stays in ${name}, unmanaged${why ? ` (${why})` : ''}. To see it:`,
    );
    report(`  kubectl --context MEMBER get ${[...kinds].join()} -n ${namespace} -l ${placementLabel}=${uid}`);
  }
}

export function describeLeaving(placement: Placement, cluster: string, fleet: Candidate[]): string {
  const { metadata, status } = placement;
  if (isPaused(placement))
    return `${titleOf(placement)}: is paused, so nothing moves and its copy stays there; to move it, first run: ${commandFor('resume', placement)}`;
  const scheduled = findCondition(placement, 'Scheduled');
  if (isFrozen(scheduled?.reason))
    return `${titleOf(placement)}: nothing moves and its copy stays there, as ${scheduled?.message}`;
  const before = status?.clusters ?? [];
  const share = before.find(({ name }) => name === cluster);
  if (!share || metadata.deletionTimestamp) return `${titleOf(placement)}: has only an old copy there`;
  const { binding, reason, message } = scheduleWithout(placement, cluster, fleet);
  const gains = binding.flatMap(({ name, uid, replicas }) => {
    const held = before.find((each) => each.uid === uid)?.replicas;
    return held === replicas ? [] : [`${name} (+${replicas - (held ?? 0)})`];
  });
  const others = listClusters(binding.map(({ name }) => name));
  const fate =
    gains.length > 0
      ? `moves to ${listClusters(gains)}`
      : `is not replaced${others && `, and goes on in ${others}`}`;
  const copy = share.replicas > 0 ? `its share of ${countOf(share.replicas, 'replica')}` : 'its copy';
  return `${titleOf(placement)}: ${copy} ${fate}${reason === 'Scheduled' ? '' : `; ${message}`}`;
}

/** Whether the Placement's spec names the cluster, and so cannot be met without it. */
function willMiss(placement: Placement, cluster: string, fleet: Candidate[]): boolean {
  const { unplaced } = scheduleWithout(placement, cluster, fleet);
  const isLacking = unplaced.some(({ name, reason }) => name === cluster && reason === 'NotInFleet');
  return isLacking && !placement.metadata.deletionTimestamp;
}

function scheduleWithout(placement: Placement, cluster: string, fleet: Candidate[]): Schedule {
  const others = fleet.filter(({ name }) => name !== cluster);
  return predictSchedule(placement, others, { isFresh: false });
}
