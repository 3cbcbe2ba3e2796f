import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import type { Relay } from '../harness/relay.ts';

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

export async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** The median time of each contender. They take turns, so a noisy minute hurts all alike. One round warms up. */
export async function race<Name extends string>(
  contenders: Record<Name, () => Promise<unknown>>,
  rounds = 7,
) {
  const entries = Object.entries(contenders) as [Name, () => Promise<unknown>][];
  const times = entries.map((): number[] => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, [, work]] of entries.entries()) times[index]!.push(await timeMs(work));
  }
  return Object.fromEntries(entries.map(([name], index) => [name, median(times[index]!.slice(1))])) as Record<
    Name,
    number
  >;
}

export async function bytesOf(work: () => Promise<unknown>, relays: Relay[], direction: 'up' | 'down') {
  const total = () => relays.reduce((sum, { bytes }) => sum + bytes[direction], 0);
  const before = total();
  await work();
  return total() - before;
}

export function residentBytes(pid: number): number {
  return Number(execFileSync('ps', ['-o', 'rss=', '-p', `${pid}`])) * 1024;
}

/** The most resident memory that a process has had since the last call. Only Linux keeps that figure. */
export function takePeakBytes(pid: number): number {
  if (process.platform !== 'linux') return residentBytes(pid);
  const [, kilobytes] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))!;
  writeFileSync(`/proc/${pid}/clear_refs`, '5');
  return Number(kilobytes) * 1024;
}

/** The processor time of a process, or of its children that have ended. From /proc, as `ps` counts whole seconds. */
export function cpuMs(pid: number, whose: 'own' | 'children' = 'own'): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ').map(Number);
  const user = whose === 'own' ? 11 : 13;
  return (fields[user]! + fields[user + 1]!) * 10;
}

export const kilobytes = (bytes: number) => `${(bytes / 1000).toFixed(0)} kB`;
export const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;

/** Prints a figure that has no target. */
export function note(what: string, figure: string, beside = ''): void {
  console.log(`${what.padEnd(52)}${figure.padEnd(12)}${beside}`.trimEnd());
}

/** Prints a figure beside its baseline or limit. A miss makes the run exit 1. */
export function report(what: string, figure: string, beside: string, met: boolean): void {
  console.log(`${what.padEnd(52)}${`${figure.padEnd(12)}${beside}`.padEnd(73)} ${met ? 'met' : 'MISSED'}`);
  if (!met) process.exitCode = 1;
}

/** What one run has measured. A time is in milliseconds, and memory in bytes. */
export interface Figure {
  what: string;
  value: number;
  unit?: keyof typeof units;
  /** The most that any run may have. */
  limit?: number;
  /** What was counted, in words. */
  details?: string[];
}

const units = {
  s: (ms: number) => (ms / 1000).toFixed(2),
  MB: (bytes: number) => (bytes / 1e6).toFixed(0),
  cores: (cores: number) => cores.toFixed(2),
};
const detailsShown = 5;

/** Prints each figure of every run, and the most frequent of its details. All runs have the same figures. */
export function reportRuns(title: string, runs: Figure[][]): void {
  console.log(`\n${title}`);
  for (const [index, { what, unit, limit }] of (runs[0] ?? []).entries()) {
    const figures = runs.map((run) => run[index]!);
    const values = figures.map(({ value }) => value);
    const show = (list: number[]) => (unit ? `${list.map(units[unit]).join(', ')} ${unit}` : list.join(', '));
    if (limit === undefined) note(what, show(values));
    else report(what, `${show(values)} `.padEnd(28), `limit ${show([limit])}`, Math.max(...values) <= limit);
    const counts = new Map<string, number>();
    for (const text of figures.flatMap(({ details = [] }) => details))
      counts.set(text, (counts.get(text) ?? 0) + 1);
    for (const [text, count] of [...counts].sort(([, a], [, b]) => b - a).slice(0, detailsShown))
      console.log(`    ${count} times: ${text.slice(0, 400)}`);
  }
}
