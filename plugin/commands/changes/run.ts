import type { Remembered } from '../../../shared/api/settings.ts';
import { FedError, ignoring } from '../../../shared/base/errors.ts';
import { parseMoment, resolveMoment } from '../../../shared/base/moment.ts';
import type { FleetQuery, Selection } from '../../../shared/fleet/query.ts';
import { readSelection, refuse, sortedSet } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { narrowSelection, withoutPins } from '../../client/fleet/pins.ts';
import { keepsNoHistory, readHubClock } from '../../client/hub/clock.ts';
import { askHub, type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { listFleet } from '../../client/hub/streams.ts';
import { buildQuery } from '../../client/query.ts';
import { withSpinner } from '../../output/spinner.ts';
import { alignTable } from '../../output/table.ts';
import { toneOfState } from '../../output/tones.ts';
import type { ChangesFlags } from './command.ts';
import { hasChanges, outcomeOfChanges } from './outcome.ts';
import { changesAsJson, tabulateChanges } from './printer.ts';
import { type SeenCluster, seenClusters } from './seen.ts';
import { buildTimeline, createPageOpener } from './timeline.ts';

const tones = {
  CHANGE: (change: string) => (change === 'unseen' ? 'warning' : toneOfState(change)),
} as const;

export async function runChanges(flags: ChangesFlags, operands: string[]): Promise<Outcome> {
  if (flags.contexts)
    refuse('only a hub keeps history, and --contexts uses none; choose clusters with --clusters');
  const since = parseMoment(flags.since, '--since');
  const isEveryKind = operands.length === 0;
  if (operands.filter((operand) => operand.includes('/')).length > 1)
    refuse('changes takes one name; choose several objects with -l');
  const typed = buildQuery(flags, isEveryKind ? ['all'] : operands);
  const selection = narrowSelection(readSelection(flags), typed);
  const namespace = flags.allNamespaces ? undefined : flags.namespace;

  await using plane = await openControlPlane(flags);
  const [nowMs, remembered] = await Promise.all([
    readHubClock(plane),
    isEveryKind ? readRemembered(plane) : [],
  ]);
  const period = { fromMs: resolveMoment(since, nowMs), toMs: nowMs };
  const targets = isEveryKind ? remembered.map((resource) => ({ resource, names: [] })) : typed.targets;
  if (targets.length === 0)
    throw new FedError(
      'NotRemembered',
      'the hub remembers no kind; choose some with: kubectl fed init --remember',
    );
  const query = withoutPins({ ...typed, targets, namespace, table: false, detail: 'identity' });
  const changes = { ...period, withStatus: flags.showStatus, isEveryKind };
  const openPage = createPageOpener();
  const answer = await withSpinner((onWaiting) =>
    listFleet(plane, { query, selection, changes, onPage: openPage }, onWaiting),
  ).catch((error: unknown) => {
    // During an upgrade, this request may reach another replica than the one that told the time.
    throw FedError.from(error).code === 'NotFound' ? keepsNoHistory() : error;
  });

  const clusters = seenClusters(answer, isEveryKind);
  const rows = buildTimeline(answer, clusters, openPage);
  const isQuiet = !hasChanges(rows) && clusters.every(({ statusChanges }) => statusChanges === 0);
  const doubt = isQuiet ? await findMisspelling(plane, { query, selection }, clusters) : undefined;
  const complete = !doubt && clusters.length > 0 && clusters.every(({ state }) => state === 'seen');
  const { hidden } = answer;
  if (flags.output === 'json') await print(changesAsJson(rows, { ...period, complete, hidden, clusters }));
  else if (rows.length > 0) {
    const table = tabulateChanges(rows, { nowMs, hasNamespace: namespace === undefined });
    await print(alignTable(table, { noHeaders: flags.noHeaders, wrap: 'DETAILS', tones }));
  }
  return outcomeOfChanges({ answer, clusters, rows, period, namespace, isEveryKind, doubt });
}

/** A hub that is too old to say is refused when it is asked the time. */
async function readRemembered(plane: ControlPlane): Promise<string[]> {
  const answer = await askHub<{ items: Remembered[] }>(plane, '/remembered').catch(ignoring('NotFound'));
  return [...new Set(answer?.items.map(({ resource }) => resource))];
}

/**
 * A name, a selector or a namespace that is misspelt has no changes either. If nothing has changed, whatever matched
 * during the period still does, so the hub's last-known rows tell the two apart.
 */
async function findMisspelling(
  plane: ControlPlane,
  { query, selection }: { query: FleetQuery; selection: Selection },
  clusters: SeenCluster[],
): Promise<string | undefined> {
  const { namespace, labelSelector } = query;
  const name = query.targets[0]?.names[0];
  const kinds = [...new Set(clusters.flatMap(({ resources }) => resources))];
  if ((name ?? labelSelector ?? namespace) === undefined || kinds.length === 0) return undefined;
  // An object can be asked for by name only in its namespace.
  const byField = name !== undefined && namespace === undefined;
  const ask = (resource: string, how: Partial<FleetQuery>): ReturnType<typeof listFleet> => {
    const targets = [{ resource, names: name === undefined || byField ? [] : [name] }];
    const fieldSelector = byField ? `metadata.name=${name}` : undefined;
    return listFleet(plane, { query: { ...query, targets, fieldSelector, ...how }, selection });
  };
  for (const resource of kinds) {
    const answer = await ask(resource, { cached: true, maxStaleMs: Number.MAX_SAFE_INTEGER });
    if (answer.clusters.some(({ coverage }) => coverage.items > 0)) return undefined;
  }
  const where = namespace === undefined ? '' : ` in namespace "${namespace}"`;
  const what = sortedSet(kinds).join(', ');
  if (name !== undefined || labelSelector !== undefined) {
    const which = name === undefined ? `with the labels ${labelSelector}` : `named "${name}"`;
    return `the hub knows of no ${what} ${which}${where}, so none could change; check the spelling`;
  }
  // A namespace that exists may well have none of these kinds.
  const live = await ask(kinds[0] ?? '', { verify: true });
  if (live.clusters.some(({ gaps }) => gaps.hasNamespace)) return undefined;
  return `the hub knows of no ${what}${where}, which may not exist; check the name against: kubectl fed get namespaces`;
}
