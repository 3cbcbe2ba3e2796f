import { flagName } from '../../cli/command.ts';
import { refuse } from '../../cli/input.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { buildQuery } from '../../client/query.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { namesOf } from '../../output/coverage.ts';
import { withSpinner } from '../../output/spinner.ts';
import { countOf } from '../../output/text.ts';
import type { TopFlags } from './command.ts';
import { renderJson, renderTable } from './render.ts';
import { type Consumer, readNodes, readPods } from './usage.ts';

const kinds = [
  { kind: 'pods', spellings: /^po(ds?)?$/i, foreignFlags: ['showCapacity'] },
  { kind: 'nodes', spellings: /^no(des?)?$/i, foreignFlags: ['containers', 'fieldSelector'] },
] as const;

export async function runTop(flags: TopFlags, operands: string[]): Promise<Outcome> {
  const {
    targets: [target, ...others],
    ...selectors
  } = buildQuery(flags, operands);
  const known = kinds.find(({ spellings }) => spellings.test(target?.resource ?? ''));
  if (!target || !known || others.length > 0)
    refuse('top shows either pods or nodes; write it like: kubectl fed top pods -A');
  const { kind, foreignFlags } = known;
  const foreign = foreignFlags.find((flag) => flags[flag]);
  if (foreign) refuse(`--${flagName(foreign)} does not go with top ${kind}; leave it out`);
  if (kind === 'pods' && flags.allNamespaces && target.names.length > 0)
    refuse('a name and -A do not go together; give its namespace with -n');
  const clusterColumns = new ClusterColumns(flags);

  await using fleet = await openFleet(flags);
  await clusterColumns.load(fleet);
  const namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const asked = { ...selectors, namespace, targets: [{ ...target, resource: kind }] };
  const base = flags.showCapacity ? 'capacity' : 'allocatable';
  const reading = await withSpinner((onWaiting) =>
    kind === 'pods' ? readPods(fleet, asked, onWaiting) : readNodes(fleet, asked, base, onWaiting),
  );
  await print(flags.output ? renderJson(reading, flags) : renderTable(kind, reading, flags, clusterColumns));
  const { coverage, findings } = outcomeOfAnswer(reading.answer, reading.query, {
    isQuietWhenEmpty: flags.output !== undefined,
  });
  return { coverage, findings: [...findings, ...describeUnmeasured(reading.consumers)] };
}

function describeUnmeasured(consumers: Consumer[]): Finding[] {
  const clusters = consumers.filter(({ usage }) => !usage).map(({ cluster }) => ({ name: cluster }));
  if (clusters.length === 0) return [];
  return [
    {
      kind: 'warning',
      message: `the usage of ${countOf(clusters.length, 'node')} in ${namesOf(clusters)} is unknown`,
    },
  ];
}
