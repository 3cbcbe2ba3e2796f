import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { Sandbox } from '../../harness/sandbox.ts';

/** A PATH that finds the installed program, or else the one that install-programs.sh has cached. */
export function pathWith(sandbox: Sandbox, program: string): string {
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  return [sandbox.env.PATH, join(cache, 'kubectl-fed', program, 'bin')].join(delimiter);
}
