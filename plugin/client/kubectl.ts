/** Runs the user's own kubectl, for output that only it can produce. */
import { spawn } from 'node:child_process';
import { formatSeconds } from '../../shared/base/duration.ts';
import { FedError } from '../../shared/base/errors.ts';

interface KubectlOptions {
  /** What needs kubectl, such as `describe`, for the error if there is none. */
  neededBy: string;
  input?: string;
  /** How its output is decoded. `latin1` keeps every byte. */
  encoding?: 'utf8' | 'latin1';
  /** Ends kubectl with a `Timeout` if, having begun to print, it prints nothing for this long. */
  silenceMs?: number;
  signal?: AbortSignal;
}

export interface KubectlResult {
  ok: boolean;
  stdout: string;
  stderr: string;
}

/** The output is not escaped. Other users can read `args`, so they must hold no credential. */
export function runKubectl(args: string[], options: KubectlOptions): Promise<KubectlResult> {
  const { neededBy, input, silenceMs, signal } = options;
  return new Promise((resolve, reject) => {
    // The aliases and default flags of a kuberc would change what the arguments mean.
    const child = spawn('kubectl', args, { env: { ...process.env, KUBERC: 'off' }, signal });
    const output = { stdout: '', stderr: '' };
    let timer: NodeJS.Timeout | undefined;
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding(options.encoding ?? 'utf8').on('data', (text: string) => {
        output[name] += text;
        if (silenceMs === undefined) return;
        clearTimeout(timer);
        timer = setTimeout(() => {
          reject(new FedError('Timeout', `kubectl made no progress for ${formatSeconds(silenceMs)}`));
          child.kill();
        }, silenceMs);
      });
    }
    child.on('error', (cause: NodeJS.ErrnoException) => {
      if (signal?.aborted) return reject(FedError.from(signal.reason, 'Cancelled'));
      const problem = cause.code === 'ENOENT' ? 'there is none on the PATH' : `it cannot run (${cause.code})`;
      const message = `${neededBy} needs kubectl, and ${problem}; install it, or correct the PATH`;
      reject(new FedError('BadConfig', message, { cause }));
    });
    child.on('close', (code) => {
      clearTimeout(timer);
      resolve({ ok: code === 0, ...output });
    });
    // A kubectl that fails may not read its input, and its exit code says so.
    child.stdin.on('error', () => {}).end(input);
  });
}
