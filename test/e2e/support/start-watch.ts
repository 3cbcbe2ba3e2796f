import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { CommandOptions, Fleet } from '../../harness/start-fleet.ts';
import { waitFor } from '../../harness/wait-for.ts';

export type Watch = ReturnType<typeof startWatch>;

/** Runs a watch and gathers its output. `events` and what builds on it need `-o json`. */
export function startWatch(fleet: Fleet, args: string, options?: CommandOptions) {
  const child = fleet.spawnFed(args.split(' '), options);
  const lines: string[] = [];
  let stderr = '';
  createInterface(child.stdout!).on('line', (line) => lines.push(line));
  child.stderr!.on('data', (chunk) => (stderr += chunk));
  const events = (cluster: string) =>
    lines.map((line) => JSON.parse(line)).filter((event) => event.cluster === cluster);
  /** Such as `ADDED a` and `stale`. */
  const story = (cluster: string): string[] =>
    events(cluster).map(({ type, state, object }) => state ?? `${type} ${object.metadata.name}`);
  const until = (what: string, holds: () => unknown) =>
    waitFor(holds, { what, timeoutMs: 40_000 }).catch((error: Error) => {
      throw new Error(`${error.message}\n${lines.slice(-12).join('\n')}\n${stderr}`);
    });
  return {
    child,
    lines,
    stderr: () => stderr,
    exited: once(child, 'close').then(([code]) => code),
    events,
    story,
    until,
    /** Waits until this is the cluster's latest event. */
    reaches: (cluster: string, last: string) =>
      until(`${last} in ${cluster}`, () => story(cluster).at(-1) === last),
    [Symbol.dispose]: () => void child.kill(),
  };
}
