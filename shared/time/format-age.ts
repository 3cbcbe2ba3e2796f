const seconds = { s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
type Unit = keyof typeof seconds;

/** Below each bound, in seconds, an age is told in these units. The steps are those of kubectl's AGE column. */
const steps: [below: number, unit: Unit, rest?: Unit][] = [
  [2 * seconds.m, 's'],
  [10 * seconds.m, 'm', 's'],
  [3 * seconds.h, 'm'],
  [8 * seconds.h, 'h', 'm'],
  [2 * seconds.d, 'h'],
  [8 * seconds.d, 'd', 'h'],
  [2 * seconds.y, 'd'],
  [8 * seconds.y, 'y', 'd'],
];

/** A time in the future, which only a wrong clock gives, is `0s`. */
export function formatAge(ms: number): string {
  const age = Math.max(0, Math.floor(ms / 1000));
  const [, unit = 'y', rest] = steps.find(([below]) => age < below) ?? [];
  const remainder = rest ? Math.floor((age % seconds[unit]) / seconds[rest]) : 0;
  return `${Math.floor(age / seconds[unit])}${unit}${remainder > 0 ? `${remainder}${rest}` : ''}`;
}
