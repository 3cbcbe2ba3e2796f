import { X509Certificate } from 'node:crypto';
import { agent, fieldManager } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { certificatesIn } from '../../../shared/base/pem.ts';
import { builtIn, type PolicyRule } from '../../../shared/kube/objects.ts';
import { flagName } from '../../cli/command.ts';
import type { JoinMember } from './join-preflight.ts';
import type { Join } from './join.ts';
import { agentLabel } from './manifests.ts';
import { findLeftBindings } from './member-manifests.ts';

/**
 * A manifest that was printed, as by `--offline`, may have settings that no MemberCluster records. Someone who upgrades
 * many members cannot know which do, so such a member is refused unless a flag says what becomes of each setting.
 */
export async function checkUnrecorded({ plan, flags }: Join, member: JoinMember): Promise<void> {
  const { client, installed, installedMetadata } = member;
  const managers = installedMetadata?.managedFields?.map(({ manager }) => manager) ?? [];
  if (!installedMetadata || managers.includes(fieldManager)) return;

  const role = await client.resource(builtIn.clusterRoles).find(agent.accessAccount);
  const opensGroup = ({ resources }: PolicyRule): boolean => resources?.includes('*') === true;
  const groups = role?.rules?.filter(opensGroup).flatMap(({ apiGroups = [] }) => apiGroups) ?? [];
  const daemonSet = await client.resource(builtIn.daemonSets, agent.namespace).find(agentLabel.value);
  const image = daemonSet?.spec?.template.spec?.containers[0]?.image;
  const trusted = subjectsIn(plan.ca + (plan.hubCA ?? ''));
  const wouldLose = {
    hubUrl: installed.hubUrl !== undefined && installed.hubUrl !== plan.hubUrl,
    // Roots of the hub that have been replaced share the subject of the current one.
    hubCa: subjectsIn(installed['ca.crt'] ?? '').some((subject) => !trusted.includes(subject)),
    // An upgrade changes the tag. Another repository, such as a mirror, is the member's own choice.
    image: !!image && !!plan.image && repositoryOf(image) !== repositoryOf(plan.image),
    readGroups: groups.some((group) => !plan.readGroups?.includes(group)),
    editNamespaces: (await findLeftBindings(client, 'editNamespaces', plan)).length > 0,
    debugNamespaces: (await findLeftBindings(client, 'debugNamespaces', plan)).length > 0,
  };
  const lost = (Object.keys(wouldLose) as (keyof typeof wouldLose)[])
    .filter((key) => wouldLose[key] && flags[key] === undefined)
    .map((key) => `--${flagName(key)}`);
  if (lost.length === 0) return;
  throw new FedError(
    'Conflict',
    `its agent has settings that its MemberCluster lacks (${lost.join(', ')}); give them once to: kubectl fed join ${plan.name} --member-context CONTEXT`,
  );
}

function subjectsIn(pem: string): string[] {
  return certificatesIn(pem).map((block) => new X509Certificate(block).subject);
}

function repositoryOf(image: string): string {
  return image.replace(/(:[\w.-]+)?(@.*)?$/, '');
}
