import { warningsOnly } from '../../../shared/api/read-only-path.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import type { EventFilter } from './filter.ts';

/** How the engine ends the message of a cluster that is down, when the hub remembers less than was asked for. */
const narrowerHint =
  / \(no last-known rows: only some events are remembered; see them with --field-selector (.*)\)$/;

/** Lists the events. A cluster that is down gives its remembered Warning events, and its coverage says so. */
export async function readEvents(
  list: (query: FleetQuery) => Promise<Answer>,
  { query, type }: Pick<EventFilter, 'query' | 'type'>,
): Promise<Answer> {
  const answer = await list({ ...query, verify: query.namespace !== undefined });
  const dark = answer.clusters.filter(({ coverage }) => narrowerHint.test(coverage.message ?? ''));
  const fieldSelector = [query.fieldSelector, warningsOnly].filter(Boolean).join();
  const narrower = { ...query, fieldSelector, cached: true, only: dark.map(({ coverage }) => coverage.name) };
  const recalled = dark.length > 0 && type === undefined ? (await list(narrower)).clusters : [];
  for (const cluster of dark) {
    const { name, reason, message = '' } = cluster.coverage;
    const stale = recalled.find(({ coverage }) => coverage.name === name && coverage.state === 'stale');
    // This command has no --field-selector, so the engine's advice does not fit.
    const why = stale
      ? ' (only its Warning events are remembered, so the others are left out)'
      : ' (only its events with $1 are remembered)';
    if (stale) cluster.parts = stale.parts;
    cluster.coverage = {
      ...(stale ?? cluster).coverage,
      reason,
      message: message.replace(narrowerHint, why),
    };
  }
  return answer;
}
