import { isHistoryCut } from '../../../../shared/api/member-cluster.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { FleetEvent } from '../../../../shared/fleet/answer.ts';
import { ChangesRead } from '../../../../shared/fleet/changes-read.ts';
import { type ChangesQuery, changesQuerySchema, fleetQuerySchema } from '../../../../shared/fleet/query.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import { parseLabelSelector } from '../../../../shared/kube/selectors.ts';
import { explainingHidden } from './endpoints.ts';
import { parameter, type ProxyCall, selectMembers } from './request.ts';

/** Answers like a list, whose pages hold recorded changes. Bad input throws here, before the stream starts. */
export function listChanges(call: ProxyCall): AsyncIterable<FleetEvent> {
  const { parameters, rights, clock, signal } = call;
  const query = parameter(parameters, 'query', fleetQuerySchema);
  const asked = parameter(parameters, 'changes', changesQuerySchema);
  parseLabelSelector(query.labelSelector ?? '');
  if (query.fieldSelector || query.targets.some((each) => each.fieldSelector || each.names.length > 1))
    throw new FedError('Usage', 'changes are selected by labels or by one name, and not by fields');
  const events = readFleet(
    { members: selectMembers(call), query, authorizer: rights, clock, signal },
    (selected, fleet) => new ChangesRead(selected, fleet, asked),
  );
  return explainingHidden(
    withStates(call.audit.readingPast({ ...query, at: asked.fromMs }, events), call, asked),
    rights,
    (event) => event.type === 'end' && event.clusters === 0,
  );
}

/** Adds each cluster's changes of state, which need the right to see it. */
async function* withStates(
  events: AsyncIterable<FleetEvent>,
  { registry, rights }: ProxyCall,
  { fromMs, toMs }: ChangesQuery,
): AsyncGenerator<FleetEvent> {
  for await (const event of events) {
    const entry = event.type === 'done' && registry.entries.get(event.coverage.name);
    if (!entry || !(await rights.maySee(entry.name))) {
      yield event;
      continue;
    }
    const all = entry.health.history.changes;
    const changes = all.filter(({ at }) => Date.parse(at) >= fromMs && Date.parse(at) <= toMs);
    const states = { changes, isCut: isHistoryCut(all, fromMs) };
    yield { ...event, gaps: { ...event.gaps, states } };
  }
}
