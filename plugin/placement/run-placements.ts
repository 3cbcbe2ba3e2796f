import { FedError } from '../../shared/fed-error.ts';
import { conclude, type Finding, type Outcome } from '../cli/outcome.ts';
import { print, report } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import type { ClusterState } from '../get/describe-outages.ts';
import { countOf } from '../print/count-of.ts';
import { listSome } from '../print/list-some.ts';
import { printList } from '../print/print-list.ts';
import { checkName } from '../setup/check-input.ts';
import type { PlacementsFlags } from './commands.ts';
import { titleOf } from './describe-leaving.ts';
import { askLiveFleet, type LiveFleet } from './look-at-fleet.ts';
import { coverageOf, type Look, lookAt, shortfallOf } from './placement-outcome.ts';
import { noSuchPlacement, readPlacements } from './read-placements.ts';
import { tabulatePlacements } from './tabulate-placements.ts';

export async function runPlacements(flags: PlacementsFlags, names: string[]): Promise<Outcome> {
  await using plane = await openControlPlane(flags);
  const namespace = flags.allNamespaces ? undefined : checkName(plane.namespace, 'namespace');
  const [all, live] = await Promise.all([readPlacements(plane, namespace), askLiveFleet(plane)]);
  const absent = names.find((name) => !all.some(({ metadata }) => metadata.name === name));
  if (absent !== undefined) throw noSuchPlacement(absent, namespace);
  const looks = all
    .filter(({ metadata }) => names.length === 0 || names.includes(metadata.name))
    .map((placement) => lookAt(placement, live));
  const outcome = outcomeOfList(looks, live);

  if (flags.output) {
    const items = looks.map(({ placement, verdict: { state, reason, message, clusters } }) => ({
      ...placement,
      metadata: { ...placement.metadata, managedFields: undefined },
      status: { ...placement.status, clusters },
      verdict: { state, reason, message },
    }));
    await printList(flags.output, items, { complete: conclude(outcome).code === 0 });
  } else if (looks.length > 0) {
    const width = Number(process.env.COLUMNS) || process.stdout.columns || Infinity;
    await print(tabulatePlacements(looks, { hasNamespace: namespace === undefined, width }));
  } else report(`No Placements found${namespace === undefined ? '' : ` in namespace ${namespace}`}.`);
  return outcome;
}

export function outcomeOfList(looks: Look[], live: LiveFleet): Outcome {
  if (live instanceof FedError && looks.length > 0) {
    const message = `this is the stored status, and may be old: ${live.message}`;
    return { coverage: 'none', findings: [{ kind: 'unproven', message }] };
  }
  // A cluster counts once, with the worst state that any Placement has there.
  const ranks = ['fresh', 'stale', 'missing'];
  const states = looks.flatMap(coverageOf).sort((a, b) => ranks.indexOf(a.state) - ranks.indexOf(b.state));
  const worst = new Map<string, ClusterState>(states.map((each) => [each.name, each]));
  const clusters = [...worst.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const lacking = looks.filter((look) => coverageOf(look).some(({ state }) => state !== 'fresh'));
  const placed = clusters.filter(({ state }) => state === 'fresh').length;
  const summary =
    looks.length === 1
      ? `placed on ${placed} of ${countOf(clusters.length, 'cluster')}`
      : `not placed on every chosen cluster: ${titlesOf(lacking)}`;

  const short = looks.filter((look) => shortfallOf(look) !== undefined);
  const [first] = short;
  const why = first && short.length === 1 ? `: ${shortfallOf(first)}` : '';
  const findings: Finding[] = first
    ? [{ kind: 'unproven', message: `${titlesOf(short)} ${why ? 'is' : 'are'} not placed as asked${why}` }]
    : [];
  return { coverage: { clusters, hidden: 0, action: 'place', summary, details: 'the output' }, findings };
}

const titlesOf = (looks: Look[]): string => listSome(looks.map(({ placement }) => titleOf(placement)));
