import { type Placement, placementPath } from '../../shared/api/placement.ts';
import { FedError, hasCode, networkCodes } from '../../shared/fed-error.ts';
import { succeeded } from '../../shared/kube/api-client.ts';
import { watchLines } from '../../shared/kube/watch-lines.ts';
import { Changes } from '../../shared/time/changes.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { ControlPlane } from '../control-plane.ts';
import { askLiveFleet } from './look-at-fleet.ts';
import { type Look, lookAt } from './placement-outcome.ts';
import { readPlacements } from './read-placements.ts';

/** The longest time between two looks. No watch tells that the hub has gone or has come back. */
const recheckMs = 1000;
/** An API server that is starting refuses everybody, and serves no custom resources, for a moment. */
const maxRefusals = 4;

/**
 * Looks at a Placement now and after each change, until `isDone` or the time is up, and returns the last look. It
 * returns nothing if the Placement is gone. Every look is a new read, so none is older than `written`. The watch
 * only prompts them, which is why its failure, or a lack of the right to watch, costs nothing but speed.
 */
export async function followPlacement(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
  isDone: (look: Look, waitedMs: number) => boolean,
): Promise<Look | undefined> {
  const startedAt = systemClock.now();
  using scope = new Scope();
  const changes = new Changes();
  let isDue = false;
  const prompt = (): void => {
    isDue = true;
    changes.notify();
  };
  watch(plane, written, prompt, scope.signal).catch(() => {});
  const { namespace, name, uid } = written.metadata;
  let look = lookAt(written, []);
  for (let refusals = 0; ;) {
    isDue = false;
    try {
      const [[placement], live] = await Promise.all([
        readPlacements(plane, namespace, name),
        askLiveFleet(plane),
      ]);
      if (!placement || placement.metadata.uid !== uid) return undefined;
      [look, refusals] = [lookAt(placement, live), 0];
    } catch (error) {
      const { code, message } = FedError.from(error);
      const isOutage = hasCode(error, 'Timeout', 'Unavailable', 'Throttled', 'APIError', ...networkCodes);
      if (code === 'Internal' || (!isOutage && ++refusals >= maxRefusals)) throw error;
      // While the control plane is away, the last version stands, with nothing to confirm it.
      look = lookAt(look.placement, new FedError(code, `the Placement cannot be read: ${message}`));
    }
    const waitedMs = systemClock.now() - startedAt;
    if (isDone(look, waitedMs) || waitedMs >= timeoutMs) return look;
    const cancel = systemClock.after(Math.min(recheckMs, timeoutMs - waitedMs), prompt);
    await changes.until(() => isDue, scope.signal);
    cancel();
  }
}

async function watch(
  { client }: ControlPlane,
  { metadata: { namespace = '', name, resourceVersion } }: Placement,
  onChange: () => void,
  signal: AbortSignal,
): Promise<void> {
  const query = { watch: true, fieldSelector: `metadata.name=${name}`, resourceVersion };
  const { body } = await succeeded(await client.request({ path: placementPath(namespace), query, signal }));
  for await (const lines of watchLines(body)) if (lines.length > 0) onChange();
}
