import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import type { Fleet } from '../harness/start-fleet.ts';

export interface Expected {
  /** Text that stdout holds once for each object. */
  marker: string;
  count: number;
  code?: number;
}

/** Runs kubectl and checks that it did the whole work. Returns stderr alone, as stdout may be gigabytes. */
export async function countOutput(
  fleet: Fleet,
  args: string[],
  { marker, count, code = 0 }: Expected,
  env?: NodeJS.ProcessEnv,
): Promise<string> {
  const child = fleet.sandbox.spawn(fleet.binaries.kubectl, args, {
    env: { KUBECONFIG: fleet.kubeconfig, ...env },
  });
  let found = 0;
  let tail = Buffer.alloc(0);
  child.stdout!.on('data', (chunk: Buffer) => {
    const bytes = Buffer.concat([tail, chunk]);
    for (let at = bytes.indexOf(marker); at >= 0; at = bytes.indexOf(marker, at + 1)) found++;
    tail = bytes.subarray(1 - marker.length);
  });
  const [[exited], stderr] = await Promise.all([once(child, 'close'), text(child.stderr!)]);
  if (found === count && exited === code) return stderr;
  throw new Error(
    `kubectl ${args.join(' ')}: expected ${count} objects and exit ${code}, got ${found} and ${exited}: ${stderr}`,
  );
}
