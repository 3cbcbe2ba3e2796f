/** For how long each stored file is needed, which orders both what is deleted and what is fetched. */
import { neededUntil, precedenceOf } from '../../cache/index.ts';
import type { Store, StoredFile } from '../../store/index.ts';

export interface RankedFile extends StoredFile {
  /** The latest wall time for which it is needed: infinite for the last state, and minus infinite once superseded. */
  neededUntil: number;
}

/** Takes one cluster's files, and returns them in the order in which they can be spared. `least` is by name. */
export function rankFiles(files: StoredFile[], least?: ReadonlyMap<string, number>): RankedFile[] {
  const needs = neededUntil(files);
  return files
    .map((file) => ({
      ...file,
      precedence: precedenceOf(file),
      neededUntil: Math.max(needs.get(file) ?? Infinity, least?.get(file.name) ?? -Infinity),
    }))
    .sort((a, b) => a.neededUntil - b.neededUntil || a.precedence - b.precedence);
}

export const isLastState = (file: RankedFile): boolean => file.neededUntil === Infinity;

/** A file that was just written is taken to be that, which spares a listing. */
export const asLastState = (file: StoredFile): RankedFile => ({ ...file, neededUntil: Infinity });

/** A file that is needed until no later than this has expired. Without history that is whatever the clock says. */
export function expiredUntilMs({ limits: { historyMs } }: Store): number {
  return historyMs === 0 ? Number.MAX_VALUE : Date.now() - historyMs;
}
