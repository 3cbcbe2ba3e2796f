import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Sandbox } from '../harness/sandbox.ts';

type Command = [program: string, ...args: string[]];

export const fileHere = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/** Runs a TypeScript file of this folder. */
export const commandOf = (script: string): Command => [process.execPath, '--import=tsx', fileHere(script)];

/** Runs a command that prints to this process's own output, and returns its exit code. */
export async function runAttached(sandbox: Sandbox, [program, ...args]: Command, env: NodeJS.ProcessEnv) {
  const [code] = await once(
    sandbox.spawn(program, args, { env, stdio: ['ignore', 'inherit', 'inherit'] }),
    'exit',
  );
  return (code as number | null) ?? 1;
}
