/** Which colour a state has. A word that is not known to be good or bad has none. */
import type { Tone } from '../cli/screen.ts';

const states: [Tone, RegExp][] = [
  [
    'good',
    /^(Ready|Running|Active|Bound|Available|Completed?|Succeeded|Satisfied|Joined|Updated|Done|fresh)$/i,
  ],
  [
    'bad',
    /^(Offline|NotReady|OOMKilled|Evicted|Lost|Unschedulable|Unhealthy|NoAnswer|Unfinished|Forbidden|missing|(Init:)?(Err|Invalid|Failed).*)$|(Down|BackOff|Error|Failed|Exceeded)$/i,
  ],
  [
    'warning',
    /^(Degraded|Unknown|Pending|Waiting|Warning|Stale|Paused|Progressing|Deleting|Terminating|Suspended|Draining|LeaseLapsed|Released|ContainerCreating|PodInitializing|Init:.*|.+Unknown|.*SchedulingDisabled)$/i,
  ],
];

/** For the state of a cluster, an object or a Placement. Of a list, such as a node's, the worst part counts. */
export function toneOfState(state: string): Tone | undefined {
  const tones = state.split(',').map((part) => states.find(([, pattern]) => pattern.test(part))?.[0]);
  return (['bad', 'warning', 'good'] as const).find((tone) => tones.includes(tone));
}

/** A pod that has completed is not meant to be ready. */
function toneOfReadiness(cell: string, row: string[]): Tone | undefined {
  if (row.includes('Completed')) return undefined;
  const [, ready, wanted] = /^(\d+)\/(\d+)/.exec(cell) ?? [];
  return Number(ready) < Number(wanted) || cell.endsWith('(stale)') ? 'warning' : undefined;
}

export type ToneOfCell = (cell: string, row: string[]) => Tone | undefined;

/** The columns that are coloured in every table, by their headers. */
export const columnTones: Record<string, ToneOfCell> = {
  STATE: toneOfState,
  STATUS: toneOfState,
  RESULT: toneOfState,
  READY: toneOfReadiness,
  TYPE: (cell) => (cell === 'Warning' ? 'warning' : undefined),
  STALE: (cell) => (cell === '<none>' ? undefined : 'warning'),
};
