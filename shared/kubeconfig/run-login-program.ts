import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import type { Clock } from '../base/clock.ts';
import { formatSeconds } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { abortable, Scope } from '../base/scope.ts';
import { fileProblem } from './pem-source.ts';

export interface LoginProgram {
  command: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  /** It gets the terminal, and so runs alone among those that do. */
  interactive: boolean;
  installHint?: string;
}

// Cloud CLIs take a core and 100 MB each. A person at a browser or a hardware key needs longer than they do.
// A deadline counts from the program's start, so waiting for a turn costs it nothing.
const background = { limit: pLimit(4), deadlineMs: 30_000 };
const terminal = { limit: pLimit(1), deadlineMs: 120_000 };

/** What the program printed. Errors leave out its arguments and output, which may hold secrets. */
export async function runLoginProgram(
  program: LoginProgram,
  clock: Clock,
  signal: AbortSignal,
): Promise<string> {
  const lane = program.interactive ? terminal : background;
  try {
    return await lane.limit(run, program, clock, lane.deadlineMs, signal);
  } catch (error) {
    if (error instanceof FedError) throw error;
    const hint =
      program.installHint?.replaceAll(/\s+/g, ' ').trim() || 'install it, or correct the kubeconfig';
    throw new FedError(
      'LoginFailed',
      `cannot run the login program ${program.command}: ${fileProblem(error)}; ${hint}`,
    );
  }
}

async function run(
  { command, args, env, interactive }: LoginProgram,
  clock: Clock,
  deadlineMs: number,
  signal: AbortSignal,
): Promise<string> {
  signal.throwIfAborted();
  const failed = (problem: string): FedError =>
    new FedError(
      'LoginFailed',
      `the login program ${command} ${problem}; log in with it by hand, then try again`,
    );
  const child = interactive
    ? spawn(command, args, { env, stdio: ['inherit', 'pipe', 'inherit'] })
    : spawn(command, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  // Passed on, since it may be a device code. Inherited, it would let the program's children hold our pipe open.
  (child.stderr as Socket | null)?.on('data', (chunk) => process.stderr.write(chunk)).unref();
  const end = (): void => void child.kill('SIGKILL');
  process.once('exit', end);

  using scope = new Scope(signal);
  const cancel = clock.after(deadlineMs, () =>
    scope.abort(failed(`did not finish in ${formatSeconds(deadlineMs)}`)),
  );
  try {
    const [output] = await abortable(Promise.all([text(child.stdout), once(child, 'exit')]), scope.signal);
    if (child.exitCode !== 0) throw failed(`ended with ${child.signalCode ?? `status ${child.exitCode}`}`);
    return output;
  } finally {
    cancel();
    process.off('exit', end);
    end();
    child.stdout.destroy();
  }
}
