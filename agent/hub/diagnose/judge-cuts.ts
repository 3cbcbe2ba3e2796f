import type { Check } from '../../../shared/api/checks.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { passed, warned } from '../../../shared/diagnose/check.ts';

/** The life of a tunnel that has closed. */
export interface Cut {
  openedAt: number;
  closedAt: number;
}

/** Two cuts have one gap, which is no rhythm yet. */
const cutsNeeded = 3;
/** How far a timer's periods differ, as a share of the longest. */
const tolerance = 0.1;
/** Older cuts say nothing about the trouble at hand. */
const recentMs = 10 * 60_000;

/** Finds the rhythm of a balancer that limits each connection's age, or that cuts them all on a timer of its own. */
export function judgeCuts(cuts: readonly Cut[], now: number): Check {
  const subject = { id: 'stability', hop: 'tunnel' } as const;
  const last = cuts.slice(-cutsNeeded);
  const lives = last.map(({ openedAt, closedAt }) => closedAt - openedAt);
  const gaps = last.slice(1).map(({ closedAt }, index) => closedAt - (last[index]?.closedAt ?? 0));
  const periodMs = last.length === cutsNeeded ? (periodOf(lives) ?? periodOf(gaps)) : undefined;
  // A tunnel that has outlived two periods shows that the rhythm is over.
  if (periodMs !== undefined && now - (last.at(-1)?.closedAt ?? 0) < 2 * Math.max(...gaps)) {
    const every = formatAge(Math.round(periodMs / 1000) * 1000);
    return warned(
      subject,
      'PeriodicCuts',
      `the tunnel is cut about every ${every}, as by a load balancer's timer`,
    );
  }
  const recent = cuts.filter(({ closedAt }) => now - closedAt < recentMs).length;
  const within = `in the last ${formatAge(recentMs)}`;
  if (recent >= cutsNeeded)
    return warned(subject, 'Flapping', `the tunnel was cut ${recent} times or more ${within}`);
  return passed(subject, `the tunnel ${['was not cut', 'was cut once', 'was cut twice'][recent]} ${within}`);
}

function periodOf(spans: number[]): number | undefined {
  const [shortest, longest] = [Math.min(...spans), Math.max(...spans)];
  return shortest >= 1000 && longest - shortest <= tolerance * longest ? (shortest + longest) / 2 : undefined;
}
