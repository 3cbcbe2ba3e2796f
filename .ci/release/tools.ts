import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';

export const sha256Of = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

export const succeeds = (command: string, ...args: string[]) =>
  spawnSync(command, args, { stdio: 'ignore' }).status === 0;

/** Shows the command's output on stderr, as stdout is for the result. */
export function run(
  command: string,
  args: string[],
  { advice = 'see its output above', env = {} }: { advice?: string; env?: NodeJS.ProcessEnv } = {},
): void {
  const { status, error } = spawnSync(command, args, {
    stdio: ['ignore', 2, 2],
    env: { ...process.env, ...env },
  });
  if (error) throw error;
  if (status !== 0)
    throw new Error(`\`${command} ${args[0]}\` failed, so the release is incomplete; ${advice}`);
}
