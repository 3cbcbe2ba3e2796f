import { createHash } from 'node:crypto';
import type { Answer, ClusterAnswer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { unpackPage } from '../../shared/member/page.ts';
import type { ContextMember } from './context-member.ts';
import type { Duplicates } from './duplicates.ts';
import { listContexts } from './list-contexts.ts';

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
  await duplicates.compare(duplicates.contexts.filter(isFresh), query.timeoutMs);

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
  const repeating = doubtful.filter((context) => {
    const [own, first] = [context, duplicates.countedAs(context)].map(({ name }) =>
      digestOf(answers.get(name)),
    );
    return own !== undefined && own === first;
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

/** Equal for answers that hold the same objects at the same versions. Undefined if that cannot be told. */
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
