import { type Placement, placementPath } from '../../shared/api/placement.ts';
import { FedError, hasCode, networkCodes } from '../../shared/fed-error.ts';
import { succeeded } from '../../shared/kube/api-client.ts';
import { watchLines } from '../../shared/kube/watch-lines.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Changes } from '../../shared/time/changes.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { ControlPlane } from '../control-plane.ts';
import { askLiveFleet, type LiveFleet } from './look-at-fleet.ts';
import { type Look, lookAt } from './placement-outcome.ts';
import { readPlacements } from './read-placements.ts';

/** The longest time between two looks. No watch tells that the hub has gone or has come back. */
const recheckMs = 1000;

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
  for (let last = written; ;) {
    isDue = false;
    const [placement, live] = await read(plane, last);
    if (!placement || placement.metadata.uid !== written.metadata.uid) return undefined;
    last = placement;
    const look = lookAt(placement, live);
    const waitedMs = systemClock.now() - startedAt;
    if (isDone(look, waitedMs) || waitedMs >= timeoutMs) return look;
    const cancel = systemClock.after(Math.min(recheckMs, timeoutMs - waitedMs), prompt);
    await changes.until(() => isDue, scope.signal);
    cancel();
  }
}

/** While the control plane is away, the last version stands, with nothing to confirm it. */
async function read(plane: ControlPlane, last: Placement): Promise<[Placement | undefined, LiveFleet]> {
  const { namespace, name } = last.metadata;
  try {
    const [[placement], live] = await Promise.all([
      readPlacements(plane, namespace, name),
      askLiveFleet(plane),
    ]);
    return [placement, live];
  } catch (error) {
    if (!hasCode(error, 'Timeout', 'Unavailable', 'Throttled', 'APIError', ...networkCodes)) throw error;
    return [last, new FedError(error.code, `the Placement cannot be read: ${error.message}`)];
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
