/** Which colour a state has. A word that is not known to be good or bad has none. */
import type { Tone } from '../cli/screen.ts';

const states: [Tone, RegExp][] = [
  ['good', /^(Ready|Running|Active|Bound|Available|Completed?|Succeeded|Satisfied|Joined|Upgraded|fresh)$/i],
  [
    'bad',
    /^(Offline|NotReady|OOMKilled|Evicted|Lost|Unschedulable|Unhealthy|Forbidden|missing|(Init:)?(Err|Invalid|Failed).*)$|(Down|BackOff|Error|Failed|Exceeded)$/i,
  ],
  [
    'warning',
    /^(Degraded|Unknown|Pending|Waiting|Warning|Stale|Paused|Progressing|Deleting|Terminating|Suspended|Released|ContainerCreating|PodInitializing|Init:.*|.+Unknown|.*SchedulingDisabled)$/i,
  ],
];

/** For the state of a cluster, an object or a Placement. Of a list, such as a node's, the worst part counts. */
export function toneOfState(state: string): Tone | undefined {
  const tones = state.split(',').map((part) => states.find(([, pattern]) => pattern.test(part))?.[0]);
  return (['bad', 'warning', 'good'] as const).find((tone) => tones.includes(tone));
}

function toneOfReadiness(cell: string): Tone | undefined {
  const [, ready, wanted] = /^(\d+)\/(\d+)/.exec(cell) ?? [];
  return Number(ready) < Number(wanted) ? 'warning' : undefined;
}

export type ToneOfCell = (cell: string) => Tone | undefined;

/** The columns that are coloured in every table, by their headers. */
export const columnTones: Record<string, ToneOfCell> = {
  STATE: toneOfState,
  STATUS: toneOfState,
  RESULT: toneOfState,
  READY: toneOfReadiness,
  TYPE: (cell) => (cell === 'Warning' ? 'warning' : undefined),
  STALE: (cell) => (cell === '<none>' ? undefined : 'warning'),
};
