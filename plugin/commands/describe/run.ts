import pLimit from 'p-limit';
import { toInertJson } from '../../../shared/base/escape-text.ts';
import { isExact } from '../../../shared/fleet/coverage.ts';
import { refuse } from '../../cli/input.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { coverageOf } from '../../client/answer.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { readMoment, settleMoment } from '../../client/past.ts';
import { buildQuery, readStaleness, settleNames } from '../../client/query.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { groupBy, namesOf } from '../../output/coverage.ts';
import { findMisspeltNamespace } from '../../output/misspelt-namespace.ts';
import { withSpinner } from '../../output/spinner.ts';
import { type Choice, chooseSubjects } from './choose.ts';
import type { DescribeFlags } from './command.ts';
import { Describer } from './describer.ts';
import { describeCluster, type Description } from './description.ts';
import { correctedText, describeUnread, renderDescription } from './render.ts';

/** Each kubectl takes about 50 MB, and mostly waits for its cluster. */
const maxKubectls = 8;

export async function runDescribe(flags: DescribeFlags, operands: string[]): Promise<Outcome> {
  const asked = { ...buildQuery(flags, operands), ...readStaleness(flags, true) };
  const isList = asked.targets.every(({ names }) => names.length === 0);
  if (flags.allNamespaces && !isList) refuse('a name and -A do not go together; give its namespace with -n');
  const past = readMoment(flags, 'at');
  await using fleet = await openFleet(flags);
  const namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const query = await settleNames(fleet, {
    ...asked,
    namespace,
    at: await settleMoment(fleet, past),
    table: false,
    detail: 'identity',
    verify: isList && namespace !== undefined,
  } as const);
  const choice = await withSpinner((onWaiting) =>
    chooseSubjects((each) => fleet.list(each, onWaiting), query),
  );

  using describer = new Describer({ showEvents: flags.showEvents ?? true, timeoutMs: query.timeoutMs });
  const limit = pLimit(maxKubectls);
  const maxStaleMs = flags.contexts ? 0 : (query.maxStaleMs ?? 0);
  const pending = choice.answer.clusters.flatMap((cluster) => {
    const { coverage } = cluster;
    const subjects = choice.subjects.get(coverage.name);
    if (!subjects) return [];
    const description = limit(describeCluster, {
      coverage,
      subjects,
      maxStaleMs,
      at: query.at,
      run: (moment) => describer.describe(fleet.readOnly(coverage.name, moment), subjects),
    });
    // It is awaited in its turn, and may fail before that.
    description.catch(() => {});
    return { cluster, description };
  });

  const descriptions: Description[] = [];
  try {
    for (const { cluster, description: next } of pending) {
      const description = await next;
      cluster.coverage = description.coverage;
      if (description.coverage.state === 'missing') continue;
      const gap = descriptions.push(description) > 1 ? '\n' : '';
      // If the reader leaves, as `head` does, the rest is of use to nobody.
      if (!flags.output && !(await print(gap + renderDescription(description)))) break;
    }
  } finally {
    limit.clearQueue();
  }
  if (flags.output) await print(`${toInertJson(toJson(descriptions, choice))}\n`);

  const { answer } = choice;
  const outcome = outcomeOfAnswer(answer, choice.query, {
    isQuietWhenEmpty: flags.output !== undefined || pending.length > 0,
  });
  const findings = [
    ...outcome.findings,
    ...findMisspeltNamespace(answer, query),
    ...findingsOf(descriptions),
  ];
  return { ...outcome, findings };
}

function toJson(descriptions: Description[], { answer, subjects }: Choice): object {
  return {
    descriptions: descriptions.map((description) => {
      const { coverage, unread, errors } = description;
      const objects = subjects.get(coverage.name) ?? [];
      return {
        cluster: coverage.name,
        stale: coverage.state === 'stale',
        objects: objects.map(({ resource, namespace, name }) => ({ kind: resource.kind, namespace, name })),
        text: correctedText(description),
        unread,
        errors,
      };
    }),
    coverage: coverageOf(answer),
  };
}

/** A cluster that is behind makes the answer partial as it is, and its banner says what it lacks. */
function findingsOf(descriptions: Description[]): Finding[] {
  const said = descriptions.flatMap(({ coverage, coverage: { name }, unread, errors, warnings }) => {
    const gaps = [...(isExact(coverage) ? describeUnread(unread) : []), ...errors];
    return [
      ...warnings.map((text) => ({ name, text, kind: 'warning' as const })),
      ...gaps.map((text) => ({ name, text, kind: 'unproven' as const })),
    ];
  });
  return groupBy(said, ({ text }) => text).map((group) => ({
    kind: group[0].kind,
    message: `${namesOf(group)}: ${group[0].text}`,
  }));
}
