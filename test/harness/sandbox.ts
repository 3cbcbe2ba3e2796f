import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { mkdirSync, mkdtempSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

export interface RunOptions {
  stdin?: string;
  /** Added to the sandbox's environment; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
}

export interface RunResult {
  /** As a shell reports it: 128 plus the signal's number for a process that a signal ended. */
  code: number;
  stdout: string;
  stderr: string;
}

const reaperScript = fileURLToPath(new URL('reaper.js', import.meta.url));
const endingSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const live = new Set<Sandbox>();

function exitOnSignal(signal: NodeJS.Signals): void {
  const exit = () => process.exit(128 + constants.signals[signal]);
  void Promise.allSettled([...live].map((sandbox) => sandbox.stop())).then(exit);
}

/**
 * A temporary directory and the processes that work in it. Both go at `stop`, and however this process ends.
 * Processes get an environment of their own, so no kubeconfig, proxy or cache of the developer's reaches them.
 */
export class Sandbox {
  readonly dir: string;
  /** First on the PATH of every process. */
  readonly bin: string;
  readonly env: NodeJS.ProcessEnv;
  readonly #reaper: ChildProcess;
  readonly #reaped: Promise<unknown>;
  readonly #closers: (() => unknown)[] = [];
  readonly #stopping = new AbortController();
  #stopped?: Promise<void>;

  constructor(prefix = join(tmpdir(), 'kubectl-fed-')) {
    this.dir = mkdtempSync(prefix);
    this.#reaper = spawn(process.execPath, [reaperScript, this.dir], {
      detached: true,
      stdio: ['pipe', 'ignore', 'inherit'],
      env: {},
    });
    this.#reaped = once(this.#reaper, 'exit');
    this.bin = this.path('bin');
    this.env = { HOME: this.dir, PATH: [this.bin, process.env.PATH].join(delimiter) };
    this.link('node', process.execPath);
    setMaxListeners(Infinity, this.signal);
    if (live.size === 0) for (const signal of endingSignals) process.on(signal, exitOnSignal);
    live.add(this);
  }

  /** Aborts when the sandbox begins to stop. */
  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  /** The absolute path of a file in the sandbox, whose directory then exists. */
  path(name: string): string {
    this.signal.throwIfAborted();
    const path = join(this.dir, name);
    mkdirSync(dirname(path), { recursive: true });
    return path;
  }

  /** Writes or replaces a file in one step, as a running process may be reading it. Returns its path. */
  write(name: string, content: string): string {
    const path = this.path(name);
    writeFileSync(`${path}.new`, content, { mode: 0o600 });
    renameSync(`${path}.new`, path);
    return path;
  }

  /** Puts an executable on the sandbox's PATH. */
  link(name: string, target: string): void {
    symlinkSync(target, this.path(join('bin', name)));
  }

  /** Registers something of this process, such as a listener, to close at `stop`. */
  defer(close: () => unknown): void {
    if (this.signal.aborted) close();
    else this.#closers.push(close);
  }

  spawn(command: string, args: string[], options: SpawnOptions = {}): ChildProcess {
    this.signal.throwIfAborted();
    const child = spawn(command, args, { ...options, detached: true, env: { ...this.env, ...options.env } });
    if (child.pid !== undefined) {
      this.#reaper.stdin!.write(`+${child.pid}\n`);
      child.once('exit', () => {
        if (!this.#reaper.stdin!.writableEnded) this.#reaper.stdin!.write(`-${child.pid}\n`);
      });
    }
    return child;
  }

  /**
   * For a process that would never end by itself. It tells the reaper its ID before it starts, since this process may
   * be killed between starting it and doing so.
   */
  spawnDaemon(
    command: string,
    args: string[],
    { env, log }: { env: NodeJS.ProcessEnv; log: number },
  ): ChildProcess {
    const register = 'echo "+$$" >&3 && exec "$0" "$@" 3>&-';
    return this.spawn('/bin/sh', ['-c', register, command, ...args], {
      env,
      stdio: ['ignore', log, log, this.#reaper.stdin],
    });
  }

  /** Runs a command to its end. A non-zero exit is a result, not an error. */
  async run(command: string, args: string[], { stdin, env }: RunOptions = {}): Promise<RunResult> {
    const child = this.spawn(command, args, { env });
    child.stdin!.on('error', (error: NodeJS.ErrnoException) => {
      // A command may end without reading its input.
      if (error.code !== 'EPIPE') child.emit('error', error);
    });
    child.stdin!.end(stdin);
    const [[code, signal], stdout, stderr] = await Promise.all([
      once(child, 'close'),
      text(child.stdout!),
      text(child.stderr!),
    ]);
    this.signal.throwIfAborted();
    return { code: code ?? 128 + constants.signals[signal as NodeJS.Signals], stdout, stderr };
  }

  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop());
  }

  async #stop(): Promise<void> {
    this.#stopping.abort(new Error('the local fleet was stopped'));
    this.#reaper.stdin!.end();
    await this.#reaped;
    await Promise.all(this.#closers.map(async (close) => close()));
    live.delete(this);
    if (live.size === 0) for (const signal of endingSignals) process.off(signal, exitOnSignal);
  }
}

/** The output of a command that had to succeed. */
export function outputOf({ code, stdout, stderr }: RunResult, what: string): string {
  if (code !== 0) throw new Error(`${what} exited with ${code}:\n${stderr || stdout}`);
  return stdout;
}
