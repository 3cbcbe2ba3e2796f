import { gunzipWithin } from '../../../shared/base/bounded.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { WatchedMember } from '../../../shared/fleet/cluster-watch.ts';
import { fleetQuerySchema, type Resume, resumeSchema } from '../../../shared/fleet/query.ts';
import type { FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import { watchFleet } from '../../../shared/fleet/watch-fleet.ts';
import { explainingHidden, parameter, type PluginRequest, selectMembers } from './plugin-endpoints.ts';

/** How long a revoked login may go on watching: only a new request passes the control plane's login again. */
const termMs = 120_000;
/** Many times the versions of every resource of `all` in a thousand clusters. */
export const maxResumeBytes = 8 << 20;

/** For `kubectl fed watch`. Bad input throws here, before the stream starts. */
export function watchObjects(request: PluginRequest): AsyncIterable<FleetWatchEvent> {
  const { parameters, rights, fleet, clock, signal } = request;
  const query = parameter(parameters, 'query', fleetQuerySchema);
  const resume = readResume(parameters.get('resume'));
  // A selection that matches nothing is a mistake at the start. Later it is a state, which may pass.
  if (!resume) selectMembers(request);
  function members(): WatchedMember[] {
    try {
      return selectMembers(request).map(({ member, exact }) => {
        const id = fleet.entries.get(member.name)?.cluster.object.metadata.uid ?? '';
        return { member, exact, id, clock };
      });
    } catch (error) {
      if (hasCode(error, 'Usage')) return [];
      throw error;
    }
  }
  const events = watchFleet({
    members,
    membership: fleet.changes,
    query,
    resume,
    gate: rights,
    termMs,
    clock,
    signal,
  });
  return explainingHidden(
    events,
    rights,
    (event) => event.type === 'selected' && event.clusters.length === 0,
  );
}

function readResume(packed: string | null): Resume | undefined {
  if (packed === null) return undefined;
  try {
    const text = gunzipWithin(
      Buffer.from(packed, 'base64url'),
      maxResumeBytes,
      "the watch's position",
    ).toString();
    return resumeSchema.parse(JSON.parse(text));
  } catch (cause) {
    // As `Usage`, so that the plugin gives up instead of asking again.
    if (hasCode(cause, 'TooLarge'))
      throw new FedError('Usage', `${cause.message}; watch fewer clusters or types`);
    throw new FedError(
      'Usage',
      "the hub cannot read where to resume; its version may differ from the plugin's",
      { cause },
    );
  }
}
