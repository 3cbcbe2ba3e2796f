/** `--at` and `--since`, from the command line to a time on the hub's clock. */
import { parseMoment, type PastMoment, resolveMoment } from '../../shared/base/moment.ts';
import { refuse } from '../cli/input.ts';
import type { SelectedFleet } from './fleet/selected-fleet.ts';

/** Refuses a bad moment at once, before anything is asked. */
export function readMoment(
  flags: { at?: string; since?: string; contexts?: unknown },
  key: 'at' | 'since',
): PastMoment | undefined {
  const text = flags[key];
  if (text === undefined) return undefined;
  if (flags.contexts !== undefined)
    refuse(`--${key} reads the hub's history and --contexts uses no hub; leave one out`);
  return parseMoment(text, `--${key}`);
}

export async function settleMoment(
  fleet: SelectedFleet,
  moment: PastMoment | undefined,
): Promise<number | undefined> {
  return moment && resolveMoment(moment, await fleet.now());
}
