import pLimit from 'p-limit';
import { memberClusterType } from '../../../shared/api/member-cluster.ts';
import { hub, revokeFinalizer } from '../../../shared/api/names.ts';
import { cleanUpFinalizer, placementType } from '../../../shared/api/placement.ts';
import { withdrawStored } from '../../../shared/api/withdraw-stored.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { ResourceType } from '../../../shared/kube/objects.ts';
import type { Flags } from '../../cli/command.ts';
import { confirm, parseWaitLimit, requireTerminal } from '../../cli/input.ts';
import { type Outcome, printLine, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import type { uninstallOptions } from './command.ts';
import { findHubSettings, type InitSettings } from './hub-settings.ts';
import {
  deleteIfPresent,
  describeObject,
  explainWrite,
  findStored,
  removeAgentCommands,
  type SetupObject,
} from './manifests.ts';
import { releaseFinalizer } from './registration.ts';
import { planUninstall, type UninstallPlan } from './uninstall-plan.ts';

/** A hub that has just lost its rights may undo the first pass or two. */
const withdrawPasses = 5;
/** A large fleet has thousands of objects with a finalizer to remove. */
const concurrentWrites = 8;
const advice = 'repeat this to finish';

/** Asks only the control plane's API server. It works from what is stored, so repeating it finishes an earlier run. */
export async function runUninstall(flags: Flags<typeof uninstallOptions>): Promise<Outcome> {
  const { yes, dryRun, purge = false } = flags;
  const timeoutMs = parseWaitLimit(flags.timeout);
  if (!yes && !dryRun) requireTerminal('add --yes to uninstall');
  await using controlPlane = await openControlPlane(flags);
  const { client, context } = controlPlane;
  const plan = await planUninstall(controlPlane, purge);
  const { hubObjects, definitions, rest, kept, members } = plan;
  const all = [...hubObjects, ...definitions, ...rest];
  for (const note of plan.notes) report(`note: ${note}`);
  if (all.length === 0) {
    // An earlier run may have been interrupted at this step.
    if (!dryRun) await withdrawStatuses(client);
    await printLine(`No hub is installed in context "${context}", so nothing is removed.`);
    if (kept.length > 0) await printLine('To remove the CRDs, the CA and the registrations, add --purge.');
    return { coverage: 'none' };
  }
  const settings = (await findHubSettings(controlPlane)) ?? {};
  const { externalHub } = settings;
  const bucket = describeBucket(settings);
  // Print these first, since a purge deletes the only record of them.
  if (members.length > 0) await printLine(`Members: ${members.join(', ')}`);
  if (bucket) await printLine(`Store: ${bucket}`);
  if (dryRun) {
    for (const object of all) await printLine(`would delete ${describeObject(object)}`);
    return { coverage: 'none' };
  }
  if (!yes) await confirm(questionOf(plan, context, purge), 'nothing is removed');

  await deleteAll(client, hubObjects);
  await withdrawStatuses(client);
  await deleteAll(client, definitions);
  const findHolder = (): Promise<string | undefined> => drain(client, definitions);
  const holder = await poll(findHolder, (found) => !found, timeoutMs);
  if (holder) {
    const message = `the hub is removed, but after ${formatSeconds(timeoutMs)} ${holder}`;
    throw new FedError('Timeout', `${message}; repeat this once that is done`);
  }
  await deleteAll(client, rest);
  const lines = [
    `The hub is removed from context "${context}". Workloads in the members keep running.`,
    ...(externalHub ? [`Stop "fed-agent hub" at ${externalHub}.`] : []),
    describeStore(bucket ?? (externalHub && "the hub's --data-dir"), purge),
    ...(purge ? afterPurge : describeKept(plan)),
    `To remove a member's agent${purge ? '' : ', which gives up its key'} (under Helm, after helm uninstall):`,
    ...removeAgentCommands,
  ];
  for (const line of lines) await printLine(line);
  return { coverage: 'none' };
}

const afterPurge = [
  'To remove what you applied from "kubectl fed grant":',
  '  kubectl --context CONTROL_PLANE delete clusterrolebindings,clusterroles,rolebindings,roles -A -l app.kubernetes.io/name=fed-grant',
];

function questionOf({ members, placements }: UninstallPlan, context: string, purge: boolean): string {
  if (!purge) return `Remove the hub from "${context}", and keep the fleet's registrations?`;
  const lost = `its CA, the key of its stored data, MemberClusters (${members.length}) and Placements (${placements})`;
  return `Remove the hub from "${context}", with ${lost}? Every member would have to join again.`;
}

/** The final slash keeps a removal from matching a longer prefix. */
function describeBucket({ store = '', storeEndpoint }: InitSettings): string | undefined {
  if (!store.startsWith('s3://')) return undefined;
  return `${store.replace(/\/*$/, '/')}${storeEndpoint ? ` at ${storeEndpoint}` : ''}`;
}

/** `place` is where files outlast the hub, if they do. */
function describeStore(place: string | undefined, purge: boolean): string {
  if (!place) return 'Last-known data and its history go with the pods.';
  return purge
    ? `The store's key is deleted, so only a backup could open its files. Remove them from ${place}`
    : `The store's key stays, and so do its files in ${place}`;
}

function describeKept({ kept, placements }: UninstallPlan): string[] {
  const lines = ['The CRDs, the CA and the registrations stay, so "kubectl fed init" brings the fleet back.'];
  if (kept.some(({ kind }) => kind === 'Service'))
    lines.push(
      `So does the Service ${hub.namespace}/${hub.agentsService}, with any load balancer: agents dial its address.`,
    );
  if (placements > 0) lines.push('Until then, deleting a Placement or its namespace does not finish.');
  return [...lines, 'To remove those too, repeat this with --purge.'];
}

/** The hub has lost its rights by now, so it cannot do this when it stops. */
async function withdrawStatuses(client: ApiClient): Promise<void> {
  const cause = { reason: 'NoHub', message: 'the hub is uninstalled' } as const;
  for (let pass = 0; pass < withdrawPasses; pass++) {
    if (await explainWrite('set the stored statuses to Unknown', advice, withdrawStored(client, cause)))
      return;
  }
  report('note: a hub with rights of its own still keeps the stored statuses current');
}

async function deleteAll(client: ApiClient, objects: SetupObject[]): Promise<void> {
  for (const object of objects) {
    await explainWrite(`delete ${describeObject(object)}`, advice, deleteIfPresent(client, object));
    await printLine(`deleted ${describeObject(object)}`);
  }
}

/**
 * Takes the hub's finalizers off the objects of the deleted CRDs, as no hub will. It returns what still keeps a CRD
 * from going, or nothing once all are gone.
 */
async function drain(client: ApiClient, definitions: SetupObject[]): Promise<string | undefined> {
  const left = await Promise.all(definitions.map((definition) => findStored(client, definition)));
  const definition = left.find(Boolean);
  if (!definition) return undefined;
  const held = await Promise.all([
    release(client, placementType, cleanUpFinalizer),
    release(client, memberClusterType, revokeFinalizer),
  ]);
  return held.find(Boolean) ?? `${describeObject(definition)} is still being deleted`;
}

async function release(client: ApiClient, type: ResourceType, ours: string): Promise<string | undefined> {
  const { items = [] } = (await ignoreNotFound(client.resource(type).listAll({ metadataOnly: true }))) ?? {};
  const held = items.filter(({ metadata }) => metadata.finalizers?.includes(ours));
  await pLimit(concurrentWrites).map(held, ({ metadata }) =>
    releaseFinalizer(client.resource(type, metadata.namespace), metadata.name, ours),
  );
  for (const object of items) {
    const other = object.metadata.finalizers?.find((finalizer) => finalizer !== ours);
    if (other)
      return `${describeObject({ ...object, kind: type.kind })} still waits for the finalizer ${other}`;
  }
  return undefined;
}
