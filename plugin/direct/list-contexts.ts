import { FedError } from '../../shared/base/errors.ts';
import { Scope } from '../../shared/base/scope.ts';
import { type Answer, type ClusterAnswer, collectAnswer } from '../../shared/fleet/collect-answer.ts';
import type { Gate } from '../../shared/fleet/gate.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { readFleet } from '../../shared/fleet/read-fleet.ts';
import { absentMember } from '../../shared/member/absent-member.ts';
import type { Member } from '../../shared/member/member.ts';
import type { ContextMember } from './context-member.ts';

/** There are no fleet rights: each API server judges the user itself. */
export const openGate: Gate = { allows: () => Promise.resolve(true), refusal: () => '' };

/** Reads every context at once, each on its own clock, so that a login holds up no deadline but its own. */
export async function listContexts(
  contexts: ContextMember[],
  query: FleetQuery,
  onWaiting?: (clusters: string[]) => void,
): Promise<Answer> {
  using scope = new Scope();
  const pending = new Set<ContextMember>();

  function reportWaiting(): void {
    // A login may be showing a prompt or a device code.
    if (!contexts.some(({ clock }) => clock.paused)) onWaiting?.([...pending].map(({ name }) => name));
  }

  async function read(context: ContextMember, witnesses: Member[] = []): Promise<ClusterAnswer[]> {
    pending.add(context);
    const members = [context, ...witnesses].map((member) => ({ member, exact: true }));
    const events = readFleet({ members, query, gate: openGate, clock: context.clock, signal: scope.signal });
    const { clusters } = await collectAnswer(events, reportWaiting);
    pending.delete(context);
    return clusters.filter(({ coverage }) => coverage.name === context.name);
  }

  const first = await Promise.all(
    contexts.map(async (context) => ({ context, answer: await read(context) })),
  );
  // A broken API group leaves a name in doubt until other clusters show that it belongs to another group.
  // The hub knows their catalogues beforehand; here they are known only now.
  const settled = first.map(async ({ context, answer }) => {
    const isInDoubt = answer[0]?.coverage.reason === 'DiscoveryFailed';
    if (!isInDoubt || context.knownCatalogue.failedGroups.length === 0) return answer;
    return read(context, contexts.filter((other) => other !== context).map(toWitness));
  });
  return { clusters: (await Promise.all(settled)).flat(), hidden: 0 };
}

/** Lends its catalogue to a read, and is not asked again. */
function toWitness({ name, knownCatalogue }: Member): Member {
  return { ...absentMember(name, new FedError('Cancelled', 'it has answered already')), knownCatalogue };
}
