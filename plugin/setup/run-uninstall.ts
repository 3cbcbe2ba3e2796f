import { hub } from '../../shared/api/names.ts';
import { withdrawStored } from '../../shared/api/withdraw-stored.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { parseDuration } from '../../shared/time/duration.ts';
import type { Flags } from '../cli/command.ts';
import { printLine, report } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import { refuse } from './check-input.ts';
import { confirm } from './confirm.ts';
import { drainDefinitions } from './drain-definitions.ts';
import { findHubSettings } from './hub-settings.ts';
import type { Manifest } from './manifest.ts';
import type { uninstallOptions } from './options.ts';
import { describeObject, planUninstall, type UninstallPlan } from './plan-uninstall.ts';
import { removeAgentCommands } from './remove-agent-commands.ts';
import { deleteIfPresent, pathOf } from './write-objects.ts';

/** A hub that has just lost its rights may undo the first pass or two. */
const withdrawPasses = 5;

/** Asks only the control plane's API server. It works from what is stored, so repeating it finishes an earlier run. */
export async function runUninstall(flags: Flags<typeof uninstallOptions>): Promise<void> {
  const { yes, dryRun, purge = false } = flags;
  const timeoutMs = parseDuration(flags.timeout, '--timeout') || Infinity;
  if (!yes && !dryRun && !process.stdin.isTTY)
    refuse('there is no terminal to ask on; add --yes to uninstall');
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
    return;
  }
  // Before anything goes, since a purge deletes the only list of them.
  if (members.length > 0) await printLine(`Members: ${members.join(', ')}`);
  if (dryRun) {
    for (const object of all) await printLine(`would delete ${describeObject(object)}`);
    return;
  }
  if (!yes && !(await confirm(questionOf(plan, context, purge))))
    throw new FedError('Conflict', 'nothing is removed, as the answer was not yes');

  const { externalHub } = (await findHubSettings(controlPlane)) ?? {};
  await deleteAll(client, hubObjects);
  await withdrawStatuses(client);
  await deleteAll(client, definitions);
  await drainDefinitions(client, definitions, timeoutMs);
  await deleteAll(client, rest);
  const lines = [
    `The hub is removed from context "${context}". Workloads in the members keep running.`,
    ...(externalHub ? [`Stop "fed-agent hub" at ${externalHub}.`] : []),
    ...(purge ? afterPurge : describeKept(plan)),
    `To remove a member's agent${purge ? '' : ', which gives up its key'}:`,
    ...removeAgentCommands,
  ];
  for (const line of lines) await printLine(line);
}

const afterPurge = [
  'To remove what you applied from "kubectl fed grant":',
  '  kubectl --context CONTROL_PLANE delete clusterrolebindings,clusterroles,rolebindings,roles -A -l app.kubernetes.io/name=fed-grant',
];

function questionOf({ members, placements }: UninstallPlan, context: string, purge: boolean): string {
  if (!purge) return `Remove the hub from "${context}", and keep the fleet's registrations?`;
  const lost = `its CA, MemberClusters (${members.length}) and Placements (${placements})`;
  return `Remove the hub from "${context}", with ${lost}? Every member would have to join again.`;
}

function describeKept({ kept, placements }: UninstallPlan): string[] {
  const lines = ['The CRDs, the CA and the registrations stay, so "kubectl fed init" brings the fleet back.'];
  if (kept.some(({ kind }) => kind === 'Service'))
    lines.push(
      `So does the Service ${hub.namespace}/${hub.name}-agents, with any load balancer: agents dial its address.`,
    );
  if (placements > 0) lines.push('Until then, deleting a Placement or its namespace does not finish.');
  return [...lines, 'To remove those too, repeat this with --purge.'];
}

/** The hub has lost its rights by now, so it cannot do this when it stops. */
async function withdrawStatuses(client: ApiClient): Promise<void> {
  const cause = { reason: 'NoHub', message: 'the hub is uninstalled' } as const;
  for (let pass = 0; pass < withdrawPasses; pass++) {
    if (await step('set the stored statuses to Unknown', withdrawStored(client, cause))) return;
  }
  report('note: a hub with rights of its own still keeps the stored statuses current');
}

async function deleteAll(client: ApiClient, objects: Manifest[]): Promise<void> {
  for (const object of objects) {
    await step(`delete ${describeObject(object)}`, deleteIfPresent(client, pathOf(object)));
    await printLine(`deleted ${describeObject(object)}`);
  }
}

async function step<T>(what: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const next = code === 'Forbidden' ? "run this as that cluster's administrator" : 'repeat this to finish';
    throw new FedError(code, `cannot ${what}: ${message}; ${next}`, { cause });
  }
}
