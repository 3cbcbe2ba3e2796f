import { type BoundCluster, isFrozen } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { escapeText } from '../../../shared/base/escape-text.ts';
import { checkName } from '../../cli/input.ts';
import { type ClusterState, type Outcome, print, report } from '../../cli/results.ts';
import { screenOf } from '../../cli/screen.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { askLiveFleet, type LiveFleet } from '../../client/live-fleet.ts';
import { noSuchPlacement, readPlacements, titleOf } from '../../client/placements.ts';
import { conclude } from '../../output/conclusion.ts';
import { printList } from '../../output/list.ts';
import { ColumnWidths } from '../../output/table.ts';
import { listSome } from '../../output/text.ts';
import type { PlacementsFlags } from './command.ts';
import { type Snapshot, snapshotOf } from './health.ts';
import { countFresh, coverageOf, isFresh, shortfallOf, unproven } from './outcome.ts';

export async function runPlacements(flags: PlacementsFlags, names: string[]): Promise<Outcome> {
  await using plane = await openControlPlane(flags);
  const namespace = flags.allNamespaces ? undefined : checkName(plane.namespace, 'namespace');
  const [all, live] = await Promise.all([readPlacements(plane, namespace), askLiveFleet(plane)]);
  const absent = names.find((name) => !all.some(({ metadata }) => metadata.name === name));
  if (absent !== undefined) throw noSuchPlacement(absent, namespace);
  const snapshots = all
    .filter(({ metadata }) => names.length === 0 || names.includes(metadata.name))
    .map((placement) => snapshotOf(placement, live));
  const outcome = outcomeOfPlacements(snapshots, live);

  if (flags.output) {
    const items = snapshots.map(({ placement, health: { state, reason, message, clusters } }) => ({
      ...placement,
      metadata: { ...placement.metadata, managedFields: undefined },
      status: { ...placement.status, clusters },
      verdict: { state, reason, message },
    }));
    await printList(flags.output, items, { complete: conclude(outcome).code === 0 });
  } else if (snapshots.length > 0) {
    const width = Number(process.env.COLUMNS) || screenOf().width;
    await print(tabulatePlacements(snapshots, { hasNamespace: namespace === undefined, width }));
  } else report(`No Placements found${namespace === undefined ? '' : ` in namespace ${namespace}`}.`);
  return outcome;
}

export function outcomeOfPlacements(snapshots: Snapshot[], live: LiveFleet): Outcome {
  if (live instanceof FedError && snapshots.length > 0) {
    const message = `this is the stored status, and may be old: ${live.message}`;
    return { coverage: 'none', findings: unproven(message) };
  }
  // A cluster counts once, with the worst state that any Placement has there.
  const ranks = ['fresh', 'stale', 'missing'];
  const states = snapshots
    .flatMap(coverageOf)
    .sort((a, b) => ranks.indexOf(a.state) - ranks.indexOf(b.state));
  const worst = new Map<string, ClusterState>(states.map((each) => [each.name, each]));
  const clusters = [...worst.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const lacking = snapshots.filter((snapshot) => !coverageOf(snapshot).every(isFresh));
  const summary =
    snapshots.length === 1
      ? `placed on ${countFresh(clusters)}`
      : `not placed on every chosen cluster: ${titlesOf(lacking)}`;

  const short = snapshots.filter((snapshot) => shortfallOf(snapshot) !== undefined);
  const [first] = short;
  const why = first && short.length === 1 ? `: ${shortfallOf(first)}` : '';
  const findings = first
    ? unproven(`${titlesOf(short)} ${why ? 'is' : 'are'} not placed as asked${why}`)
    : [];
  return { coverage: { clusters, hidden: 0, action: 'place', summary, details: 'the output' }, findings };
}

const titlesOf = (snapshots: Snapshot[]): string =>
  listSome(snapshots.map(({ placement }) => titleOf(placement)));

interface Row {
  cluster: string;
  ready?: string;
  applied?: string;
  reason?: string;
  message?: string;
}

/**
 * The table's lines. With no limit on the width, each row is one line, for `grep`. Otherwise long messages are
 * wrapped, and one that repeats the message above it is not spelt out again.
 */
export function* tabulatePlacements(
  snapshots: Snapshot[],
  { hasNamespace, width }: { hasNamespace: boolean; width: number },
): Generator<string> {
  const [headers = [], ...rows] = [
    ['NAMESPACE', 'NAME', 'STATE', 'CLUSTER', 'READY', 'APPLIED', 'MESSAGE'],
    ...snapshots.flatMap((snapshot) => {
      const { namespace = '', name } = snapshot.placement.metadata;
      return rowsOf(snapshot).map((row, index, all) => [
        namespace,
        name,
        stateOf(snapshot),
        row.cluster,
        row.ready ?? '-',
        row.applied ?? '-',
        messageOf(row, width < Infinity ? all[index - 1] : undefined),
      ]);
    }),
  ].map((cells) => cells.slice(hasNamespace ? 0 : 1).map(escapeText));
  // Kubernetes' names are ASCII, and the message comes last, so no wide character can shift a column.
  const widths = new ColumnWidths((text) => text.length, headers, {
    screen: { ...screenOf(), width },
    tones: { APPLIED: (cell) => (cell === 'no' ? 'bad' : undefined) },
  });
  for (const row of [headers, ...rows]) widths.fit(row);
  for (const row of [headers, ...rows]) yield widths.align(row);
}

/** A failure or an unknown readiness stands in for `NotReady`, as a reason does in the STATUS of a pod. */
function stateOf({ health: { state, reason } }: Snapshot): string {
  const isPlainer = reason === 'Failed' || reason === 'ReadinessUnknown';
  return isPlainer && (state === 'NotReady' || state === 'Stale') ? reason : state;
}

function rowsOf(snapshot: Snapshot): Row[] {
  const { placement, health } = snapshot;
  const { state, message, clusters, unplaced } = health;
  const { oldCopies = [], leftBehind = [] } = placement.status ?? {};
  // What is true of the whole Placement is said once, and not on each of its rows.
  const isAboutAll = state === 'Paused' || state === 'Deleting' || isFrozen(health.reason);
  const whole = isAboutAll ? message : shortfallOf(snapshot);
  return [
    ...(whole === undefined ? [] : [{ cluster: clusters.length > 0 ? '<all>' : '<none>', message: whole }]),
    ...clusters.map((bound) => ({
      cluster: bound.name,
      ready: `${bound.readyReplicas}/${bound.replicas}${bound.stale ? ' (stale)' : ''}`,
      applied: bound.applied ? 'yes' : 'no',
      message: describeBound(bound),
    })),
    ...unplaced.map(({ name, ...why }) => ({ cluster: name, applied: 'no', ...why })),
    ...oldCopies.map((old) => ({ ...old, cluster: old.name, applied: old.kept ? 'kept' : 'old copy' })),
    ...leftBehind.map(({ name, ...why }) => ({ cluster: name, applied: 'left behind', ...why })),
  ];
}

function describeBound({ message = '', kept = [] }: BoundCluster): string {
  const unnamed = kept.filter((key) => !message.includes(key));
  return [message, unnamed.length > 0 && `it keeps ${unnamed.join(', ')}`].filter(Boolean).join('; ');
}

function messageOf(row: Row, above?: Row): string {
  const gist = ({ cluster, reason, message }: Row): string => `${reason} ${message?.replaceAll(cluster, '')}`;
  if (row.message && above && gist(above) === gist(row)) return row.reason ?? 'as above';
  return [row.reason, row.message].filter(Boolean).join(': ');
}
