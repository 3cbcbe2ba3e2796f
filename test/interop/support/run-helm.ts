import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { RunOptions, Sandbox } from '../../harness/sandbox.ts';

/** Runs the helm on the PATH, or else the one that install-programs.sh has cached. */
export function runHelm(sandbox: Sandbox, args: string[], { env, stdin }: RunOptions = {}) {
  const cached = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-fed/helm/bin');
  return sandbox.run('helm', args, {
    stdin,
    env: { ...env, PATH: [sandbox.env.PATH, cached].join(delimiter) },
  });
}
