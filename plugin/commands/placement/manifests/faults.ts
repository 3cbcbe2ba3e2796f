/** Bad input is collected rather than thrown, so that one run reports all of it. */
import type { Manifest } from '../../../../shared/api/placement.ts';
import { keyOf } from '../../../../shared/placement/workloads.ts';
import { refuse } from '../../../cli/flags.ts';
import { report } from '../../../cli/terminal.ts';

export interface Located<T = unknown> {
  value: T;
  /** `FILE:LINE` of a field such as `spec.ports[0].name`, or of the nearest one above it that is written. */
  where(field?: string): string;
}

/** Each fault is one line for the user. */
export type Faults = string[];

export const faultAt = (manifest: Located<Manifest>, field: string, why: string): string =>
  `${manifest.where(field)}: ${keyOf(manifest.value)} ${why}`;

/** Ends the command with one error line for each fault, if there is any. */
export function refuseAll(faults: Faults): void {
  const last = faults.at(-1);
  if (last === undefined) return;
  for (const fault of faults.slice(0, -1)) report(`error: ${fault}`);
  refuse(last);
}
