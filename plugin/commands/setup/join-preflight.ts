import { createPublicKey } from 'node:crypto';
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent } from '../../../shared/api/names.ts';
import { isMissing, type Placement } from '../../../shared/api/placement.ts';
import type { AgentSettings } from '../../../shared/api/settings.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, type ObjectMeta } from '../../../shared/kube/objects.ts';
import { readSecret } from '../../../shared/kube/secrets.ts';
import { candidateOf } from '../../../shared/placement/schedule.ts';
import { flagName } from '../../cli/command.ts';
import { confirm, requireTerminal } from '../../cli/input.ts';
import { report } from '../../cli/results.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import { predictSchedule } from '../../client/live-fleet.ts';
import { hasCopiesIn, readPlacements, titleOf } from '../../client/placements.ts';
import type { JoinHub } from './join-hub.ts';
import { type MemberPlan, openings } from './member-manifests.ts';
import { readEnrolment } from './registration.ts';

/** A cluster that `join` applies to, as it was found. */
export interface JoinMember {
  client: ApiClient;
  context: string;
  /** The UID of its kube-system namespace. */
  uid: string | undefined;
  /** The settings of its agent, and the metadata of their ConfigMap. */
  installed: Partial<AgentSettings>;
  installedMetadata: ObjectMeta | undefined;
}

export async function readMember({
  client,
  context,
}: Pick<ControlPlane, 'client' | 'context'>): Promise<JoinMember> {
  const { metadata } = await client.resource(builtIn.namespaces).get('kube-system');
  const configMap = await client.resource(builtIn.configMaps, agent.namespace).find(agent.settings);
  return {
    client,
    context,
    uid: metadata.uid,
    installed: configMap?.data ?? {},
    installedMetadata: configMap?.metadata,
  };
}

/**
 * Refuses a member to which the plan must not be applied. The hub would reject its agent too, but only after
 * the settings of an agent that works had been overwritten. `binding` is what the name will stay bound to.
 */
export async function checkMember(
  hub: JoinHub,
  member: JoinMember,
  plan: MemberPlan,
  binding: Enrolment,
  replace: boolean,
): Promise<void> {
  const { client, context, uid, installed } = member;
  const other = await findJoinedName(hub, member, plan.name);
  if (other) {
    throw new FedError(
      'AlreadyJoined',
      `context "${context}" is already joined as ${other}; use that name, or first run: kubectl fed unjoin ${other}`,
    );
  }
  if (binding.clusterUID && binding.clusterUID !== uid) {
    throw new FedError(
      'NameTaken',
      `the name ${plan.name} is bound to another cluster than context "${context}"; choose another name, or add --replace if the cluster was rebuilt`,
    );
  }
  if (installed.name && !binding.clusterUID && !replace && !(await hasOurAgent(hub, member))) {
    throw new FedError(
      'AlreadyJoined',
      `context "${context}" has the agent of another hub, as ${installed.name}; add --replace to move it to this one`,
    );
  }
  const opened = openings.flatMap((key) => (plan[key] ?? []).map((namespace) => ({ key, namespace })));
  for (const { key, namespace } of opened) {
    if (await client.resource(builtIn.namespaces).find(namespace)) continue;
    throw new FedError(
      'NotFound',
      `context "${context}" has no namespace ${namespace}; create it, or give --${flagName(key)} without it`,
    );
  }
}

/** Whether the member still has the agent's key. If not, as after its namespace was deleted, the agent needs a token. */
export async function holdsKey(member: ApiClient, publicKey: string): Promise<boolean> {
  const key = (await readSecret(member, agent.namespace, agent.keySecret))?.['key.pem'];
  if (!key) return false;
  try {
    return createPublicKey(key).equals(createPublicKey(publicKey));
  } catch (cause) {
    const message = `the agent's key is damaged; delete the member's Secret ${agent.namespace}/${agent.keySecret} and repeat this`;
    throw new FedError('BadConfig', message, { cause });
  }
}

function hasOurAgent(hub: JoinHub, { installed }: JoinMember): Promise<boolean> {
  return hub.isRootIn(installed['ca.crt']);
}

/** A name that is bound to this cluster, or that its agent is about to bind. */
export async function findJoinedName(
  hub: JoinHub,
  member: JoinMember,
  except?: string,
): Promise<string | undefined> {
  const { client } = hub.plane;
  const candidates = await hub.namesBoundTo(member.uid);
  const installedName = (await hasOurAgent(hub, member)) && member.installed.name;
  if (installedName && !(await readEnrolment(client, installedName))?.clusterUID)
    candidates.push(installedName);
  for (const candidate of candidates.filter((each) => each && each !== except)) {
    if (await client.resource(memberClusterType).find(candidate)) return candidate;
  }
  return undefined;
}

/**
 * Names the Placements that break when a cluster loses some of the edit namespaces that it `had`, and asks first.
 * `cluster` is what `join` will store.
 */
export async function confirmDropped(
  plane: ControlPlane,
  cluster: MemberCluster,
  had: string[],
  { yes, dryRun, contexts }: { yes?: boolean; dryRun?: boolean; contexts?: string[] },
): Promise<void> {
  const { name } = cluster.metadata;
  const dropped = [...new Set(had)].filter((namespace) => !cluster.spec?.editNamespaces?.includes(namespace));
  async function describeBroken(namespace: string): Promise<string[]> {
    try {
      const placements = await readPlacements(plane, namespace);
      return placements.filter((each) => needs(each, cluster)).map((each) => `Placement ${titleOf(each)}`);
    } catch (error) {
      if (hasCode(error, 'HubNotInstalled')) return [];
      if (hasCode(error, 'Forbidden')) return [`any Placement in ${namespace}; you may not list them`];
      throw error;
    }
  }
  const found = await Promise.all(dropped.map(describeBroken));
  const namespaces = dropped.filter((_, index) => found[index]?.length).join(', ');
  if (!namespaces) return;
  report(
    `warning: without ${namespaces} in --edit-namespaces, the hub cannot create, update or remove copies in ${name} for:`,
  );
  for (const line of found.flat()) report(`  ${line}`);
  if (yes || dryRun) return;
  const advice = `keep ${namespaces} in --edit-namespaces, or add --yes`;
  // A question about one member would hold up the others.
  if (contexts) throw new FedError('Conflict', `Placements need its edit namespaces; ${advice}`);
  requireTerminal(advice);
  await confirm(`Drop ${namespaces} from the edit namespaces of ${name}?`);
}

/** Whether the Placement has copies in the cluster, or is waiting to put some there. */
function needs(placement: Placement, cluster: MemberCluster): boolean {
  const { name } = cluster.metadata;
  const { metadata, status } = placement;
  if (hasCopiesIn(placement, name)) return true;
  if (status?.scheduledGeneration === metadata.generation)
    return status?.unplaced?.some((each) => each.name === name && isMissing(each)) ?? false;
  // No hub has acted on this spec yet.
  const fleet = [
    { ...candidateOf(cluster), editNamespaces: [metadata.namespace ?? ''], state: 'Ready' as const },
  ];
  return predictSchedule({ ...placement, status: undefined }, fleet, { isFresh: true }).binding.length > 0;
}
