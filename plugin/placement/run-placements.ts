import type { Placement } from '../../shared/api/placement.ts';
import { escapeText } from '../../shared/escape-text.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { Outcome } from '../cli/outcome.ts';
import { print, report } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import { alignTable } from '../print/align-table.ts';
import { printList } from '../print/print-list.ts';
import { checkName } from '../setup/check-input.ts';
import type { PlacementsFlags } from './commands.ts';
import { judgePlacement, type Verdict } from './judge-placement.ts';
import { askLiveFleet, outageOf } from './look-at-fleet.ts';
import { noSuchPlacement, readPlacements } from './read-placements.ts';

export async function runPlacements(flags: PlacementsFlags, names: string[]): Promise<Outcome> {
  await using plane = await openControlPlane(flags);
  const namespace = flags.allNamespaces ? undefined : checkName(plane.namespace, 'namespace');
  const [all, live] = await Promise.all([readPlacements(plane, namespace), askLiveFleet(plane)]);
  const absent = names.find((name) => !all.some(({ metadata }) => metadata.name === name));
  if (absent !== undefined) throw noSuchPlacement(absent, namespace);
  const judged = all
    .filter(({ metadata }) => names.length === 0 || names.includes(metadata.name))
    .map((placement) => ({ placement, verdict: judgePlacement(placement, live) }));
  const stale = new Set(
    judged.flatMap(({ verdict }) => verdict.clusters.filter((each) => each.stale).map(({ name }) => name)),
  );
  const isUnconfirmed = live instanceof FedError && judged.length > 0;
  const complete = !isUnconfirmed && stale.size === 0;

  if (flags.output) {
    const items = judged.map(({ placement, verdict: { clusters, ...verdict } }) => ({
      ...placement,
      metadata: { ...placement.metadata, managedFields: undefined },
      status: { ...placement.status, clusters },
      verdict,
    }));
    await printList(flags.output, items, { complete });
  } else if (judged.length > 0) {
    const head = ['NAMESPACE', 'NAME', 'STATE', 'CLUSTER', 'READY', 'APPLIED', 'MESSAGE'];
    const rows = [head, ...judged.flatMap(({ placement, verdict }) => rowsOf(placement, verdict))];
    await print(alignTable(rows.map((row) => row.slice(flags.allNamespaces ? 0 : 1).map(escapeText))));
  } else report(`No Placements found${namespace === undefined ? '' : ` in namespace ${namespace}`}.`);

  if (isUnconfirmed) {
    const message = `this is the stored status, and may be old: ${live.message}`;
    return { coverage: 'none', findings: [{ kind: 'unproven', message }] };
  }
  const bound = new Set(judged.flatMap(({ verdict }) => verdict.clusters.map(({ name }) => name)));
  const clusters = [...bound].sort().map((name) =>
    stale.has(name)
      ? {
          name,
          state: 'stale' as const,
          reason: outageOf(name, live)?.reason ?? 'Unknown',
          message: 'the counts are the last known',
        }
      : { name, state: 'fresh' as const },
  );
  return { coverage: { clusters, hidden: 0, action: 'read' } };
}

function rowsOf({ metadata, status = {} }: Placement, { state, message, clusters }: Verdict): string[][] {
  const rows = [
    ...clusters.map((bound) => [
      bound.name,
      `${bound.readyReplicas}/${bound.replicas}${bound.stale ? ' (stale)' : ''}`,
      bound.applied ? 'yes' : 'no',
      bound.message || message,
    ]),
    ...(clusters.length === 0 ? [['<none>', '-', '-', message]] : []),
    ...(status.oldCopies ?? []).map((old) => [old.name, '-', 'old copy', old.message ?? old.reason]),
    ...(status.leftBehind ?? []).map((left) => [left.name, '-', 'left behind', left.message]),
  ];
  return rows.map((row) => [metadata.namespace ?? '', metadata.name, state, ...row]);
}
