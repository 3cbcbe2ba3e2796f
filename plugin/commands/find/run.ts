import { defaultRemember, parseRemember } from '../../../shared/api/settings.ts';
import { escapeText, toInertJson } from '../../../shared/base/escape-text.ts';
import { textAt } from '../../../shared/kube/live-object.ts';
import { maxSearchLength } from '../../../shared/kube/search.ts';
import { refuse } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { shortNames } from '../../client/fleet/selected-fleet.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { buildScanQuery, type Scan, scanFleet } from '../../client/scan.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { groupBy, staleAges } from '../../output/coverage.ts';
import { outcomeOfScan } from '../../output/scan-outcome.ts';
import { withSpinner } from '../../output/spinner.ts';
import { alignTable } from '../../output/table.ts';
import { compareText } from '../../output/text.ts';
import type { FindFlags } from './command.ts';

interface Found {
  cluster: string;
  kind: string;
  namespace: string;
  name: string;
  matches: { field: string; value: string }[];
  stale: boolean;
}

export async function runFind(flags: FindFlags, [operand = '']: string[]): Promise<Outcome> {
  const text = operand.trim();
  // An unset variable in a script must not find everything.
  if (text === '') refuse('the text is empty; give part of a name, a label, an image or an IP address');
  if (text.length > maxSearchLength)
    refuse(`the text is over ${maxSearchLength} characters; give a part of it`);
  const query = buildScanQuery(flags, { type: 'search', text });
  const clusterColumns = new ClusterColumns(flags);
  await using fleet = await openFleet(flags);
  const [remembered] = await Promise.all([fleet.remembered(), clusterColumns.load(fleet)]);
  const kinds = remembered.length > 0 ? remembered : parseRemember(defaultRemember);
  const scan = await withSpinner((onWaiting) => scanFleet(fleet, kinds, query, onWaiting));
  const objects = objectsOf(scan);

  if (flags.output === 'json') {
    await print(`${toInertJson({ objects, kinds: scan.kinds, coverage: scan.coverage })}\n`);
  } else if (objects.length > 0) {
    const rows = tabulate(objects, scan, clusterColumns, flags.output === 'wide');
    await print(alignTable(rows, { noHeaders: flags.noHeaders, wrap: 'MATCH' }));
  }
  const nothing = objects.length === 0 ? `Nothing matches "${text}"` : undefined;
  const { coverage, findings } = outcomeOfScan(scan, { namespace: query.namespace, nothing });
  // A pattern, a list or NAME@CLUSTER matches nothing as plain text, which must not pass for proof of absence.
  const [special] = /[*?^$|\\[(,\s]|@(?!sha\d)/.exec(text) ?? [];
  if (nothing && special) {
    const next = special === '@' ? 'choose a cluster with --clusters' : 'give one plain part, such as web';
    findings.push({
      kind: 'unproven',
      message: `"${special}" was searched for as it is, and has no special meaning; ${next}`,
    });
  }
  return {
    coverage,
    findings: [...findings, { kind: 'note', message: `searched ${scan.kinds.join(', ')}` }],
  };
}

/** They come by cluster, and then in the order of the kinds. */
function objectsOf({ hits }: Scan): Found[] {
  // A kind that is remembered under two field selectors may give an object twice.
  const distinct = groupBy(hits, ({ origin, resource, namespace, name }) =>
    JSON.stringify([origin.name, resource.group, resource.kind, namespace, name]),
  );
  return distinct
    .map(([{ origin, resource, namespace, name, found }]) => ({
      cluster: origin.name,
      kind: resource.kind,
      namespace,
      name,
      matches: found.map((match) => ({ field: textAt(match, 'field'), value: textAt(match, 'value') })),
      stale: origin.state === 'stale',
    }))
    .sort((a, b) => compareText(a.cluster, b.cluster));
}

function tabulate(objects: Found[], scan: Scan, clusterColumns: ClusterColumns, isWide: boolean): string[][] {
  const { clusters } = scan.coverage;
  const [labels, ages] = [shortNames(clusters.map(({ name }) => name)), staleAges(clusters)];
  const hasStale = objects.some(({ stale }) => stale);
  const rows = objects.map(({ cluster, kind, namespace, name, matches, stale }) => {
    const shown = matches.slice(0, isWide ? undefined : 1);
    return [
      labels.get(cluster) ?? cluster,
      ...clusterColumns.cellsOf([cluster]),
      namespace || '<none>',
      `${kind.toLowerCase()}/${name}`,
      ...(hasStale ? [stale ? (ages.get(cluster) ?? '<unknown>') : '<none>'] : []),
      shown.map(({ field, value }) => (field === 'name' ? field : `${field} ${value}`)).join(', '),
    ].map(escapeText);
  });
  return [
    ['CLUSTER', ...clusterColumns.headers, 'NAMESPACE', 'NAME', ...(hasStale ? ['STALE'] : []), 'MATCH'],
    ...rows,
  ];
}
