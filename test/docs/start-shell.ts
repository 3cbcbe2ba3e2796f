import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { RunResult, Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';

/** Follows something until Ctrl-C. */
const endless = /\bfed watch\b| (-w|--watch)(\s|$)| logs\b.* (-f|--follow)(\s|$)/;

const timeoutMs = 30_000;

/** One bash for the commands of a block, so that its variables and its umask carry over. */
export function startShell(sandbox: Sandbox, cwd: string, env: NodeJS.ProcessEnv) {
  const bash = sandbox.spawn('bash', ['--norc', '-u', '-o', 'pipefail'], { cwd, env });
  const codes: number[] = [];
  createInterface(bash.stdout!).on('line', (line) => codes.push(Number(line)));
  let complaints = '';
  bash.stderr!.on('data', (chunk) => (complaints += chunk));
  // As at a prompt, Ctrl-C ends the command and not the shell.
  bash.stdin!.write('trap : INT\n');

  return {
    /** An endless command counts as a success if it prints to stdout and runs on. It then gets Ctrl-C. */
    async run(command: string): Promise<RunResult> {
      const files = ['stdout', 'stderr'].map((name) => sandbox.write(`shell/${name}`, ''));
      const read = () => files.map((file) => readFileSync(file, 'utf8'));
      const hasEnded = () => codes.length > 0 || bash.exitCode !== null;
      const until = (condition: () => unknown) =>
        waitFor(condition, { what: command, timeoutMs, intervalMs: 20 });

      bash.stdin!.write(`{ ${command}\n} </dev/null >'${files[0]}' 2>'${files[1]}'; echo $?\n`);
      await until(() => hasEnded() || (endless.test(command) && read()[0]));
      const isInterrupted = !hasEnded();
      if (isInterrupted) process.kill(-bash.pid!, 'SIGINT');
      await until(hasEnded);

      const [stdout, stderr] = read();
      const code = codes.pop();
      if (code === undefined) throw new Error(`bash gave up at \`${command}\`: ${complaints}${stderr}`);
      return { code: isInterrupted ? 0 : code, stdout, stderr };
    },

    [Symbol.dispose]() {
      if (bash.exitCode === null) process.kill(-bash.pid!, 'SIGKILL');
    },
  };
}
