import type { RunOptions, Sandbox } from '../../harness/sandbox.ts';
import { pathWith } from './cached-program.ts';

export function runHelm(sandbox: Sandbox, args: string[], { env, stdin }: RunOptions = {}) {
  return sandbox.run('helm', args, { stdin, env: { ...env, PATH: pathWith(sandbox, 'helm') } });
}
