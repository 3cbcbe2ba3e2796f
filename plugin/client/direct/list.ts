import { createHash } from 'node:crypto';
import { FedError } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import { type Answer, type ClusterAnswer, collectAnswer } from '../../../shared/fleet/answer.ts';
import { allowAll } from '../../../shared/fleet/authorizer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import type { Member } from '../../../shared/member/member.ts';
import { unpackPage } from '../../../shared/member/page.ts';
import { absentMember } from '../../../shared/member/wrappers.ts';
import type { Duplicates } from './duplicates.ts';
import type { ContextMember } from './member.ts';

/**
 * Reads the contexts, and gives each cluster one entry. Where it is uncertain that two contexts reach one cluster,
 * the second's rows are dropped only if they are the very objects of the first, at the same versions.
 */
export async function listEachOnce(
  duplicates: Duplicates,
  query: FleetQuery,
  onWaiting?: (clusters: string[]) => void,
): Promise<Answer> {
  const answers = new Map<string, ClusterAnswer>();
  async function read(contexts: ContextMember[], asked: FleetQuery): Promise<void> {
    const { clusters } = await listContexts(contexts, asked, onWaiting);
    for (const cluster of clusters) answers.set(cluster.coverage.name, cluster);
  }
  const isFresh = ({ name }: ContextMember): boolean => answers.get(name)?.coverage.state === 'fresh';

  duplicates.prepare(duplicates.contexts, query.timeoutMs);
  await read(duplicates.contexts, query);
  // Of two contexts of one cluster, the one that could read more is kept.
  const unread = ({ name }: ContextMember): number => answers.get(name)?.gaps.unread?.length ?? 0;
  const fresh = duplicates.contexts.filter(isFresh).sort((a, b) => unread(a) - unread(b));
  await duplicates.compare(fresh, query.timeoutMs);

  const { contexts } = duplicates;
  const doubtful = contexts.filter(
    (context) => duplicates.countedAs(context) !== context && isFresh(context),
  );
  if (query.detail === 'identity') {
    // Such rows have no UID and no version to compare.
    const pairs = new Set(doubtful.flatMap((context) => [context, duplicates.countedAs(context)]));
    const withRows = [...pairs].filter(({ name }) => answers.get(name)?.coverage.items);
    await read(withRows, { ...query, detail: 'metadata' });
  }
  const digestFor = ({ name }: ContextMember): string | undefined => digestOf(answers.get(name));
  const repeating = doubtful.filter((context) => {
    const own = digestFor(context);
    return own !== undefined && own === digestFor(duplicates.countedAs(context));
  });

  const clusters = contexts.flatMap((context): ClusterAnswer[] => {
    const answer = answers.get(context.name);
    if (!answer || repeating.includes(context)) return [];
    const certain = duplicates.aliasesOf(context);
    const likely = repeating
      .filter((other) => duplicates.countedAs(other) === context)
      .flatMap((other) => [other.name, ...duplicates.aliasesOf(other)]);
    duplicates.warnOfAliases(context);
    duplicates.warnOfDoubt(context);
    if (likely.length > 0) {
      duplicates.warn(
        `${likely.join(', ')} and ${context.name} seem to reach one cluster and gave the same answer, so it counts once, as ${context.name}`,
      );
    }
    const aliases = [...certain, ...likely].sort();
    const first = duplicates.countedAs(context);
    const coverage = {
      ...answer.coverage,
      ...(aliases.length > 0 && { aliases }),
      ...(first !== context && { sameAs: first.name }),
    };
    return [{ ...answer, coverage }];
  });
  return { clusters, hidden: 0 };
}

function digestOf(answer: ClusterAnswer | undefined): string | undefined {
  if (answer?.coverage.state !== 'fresh') return undefined;
  const hash = createHash('sha256').update(JSON.stringify(answer.gaps));
  for (const page of answer.parts.flatMap(({ pages }) => pages)) {
    for (const { object } of unpackPage(page).rows) {
      const { uid, resourceVersion } = object.metadata;
      if (!uid || !resourceVersion) return undefined;
      hash.update(`${uid} ${resourceVersion}\n`);
    }
  }
  return hash.digest('hex');
}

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

  async function read(context: ContextMember, others: Member[] = []): Promise<ClusterAnswer[]> {
    pending.add(context);
    const members = [context, ...others].map((member) => ({ member, exact: true }));
    const { clock } = context;
    const events = readFleet({ members, query, authorizer: allowAll, clock, signal: scope.signal });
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
    return read(context, contexts.filter((other) => other !== context).map(catalogueOnly));
  });
  return { clusters: (await Promise.all(settled)).flat(), hidden: 0 };
}

/** Makes a member that lends its catalogue to a read, and is not asked again. */
function catalogueOnly({ name, knownCatalogue }: Member): Member {
  return { ...absentMember(name, new FedError('Cancelled', 'it has answered already')), knownCatalogue };
}
