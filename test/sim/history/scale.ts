/**
 * The model has six pods and minutes where a hub has thousands and days. These settings are scaled down to match, so
 * that a run has many saves, checkpoints, blocks and pieces. The build fails if one of them is no longer there.
 */
import { roundMs } from './ledger.ts';

export const saveEveryMs = roundMs;

/** Constants of `agent/hub/cache/`, by name. */
export const scaledConstants = {
  maxSaveEveryMs: saveEveryMs,
  checkpointEveryMs: 240_000,
  blockRows: 2,
  maxLoose: 2,
  summariesPerBlock: 8,
  cheapReplayBytes: 3000,
  pieceBytes: 1000,
  smallListBytes: 1200,
  smallTableBytes: 1200,
  smallSegmentBytes: 1500,
};
