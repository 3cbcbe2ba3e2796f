import type { ChildProcess } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import type { Sandbox } from './sandbox.ts';
import { waitFor } from './wait-for.ts';

export interface DaemonSpec {
  name: string;
  command: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
  /** Polled after each start until it gives something truthy. */
  ready?: () => unknown;
}

/** Additions for one start only. */
export interface StartOptions {
  args?: string[];
  env?: NodeJS.ProcessEnv;
  /** Options for Node.js itself, such as `--max-old-space-size=64` or `--import=FILE`. */
  nodeOptions?: string[];
}

/** Several API servers that start at once on two busy cores need far longer than the usual few seconds. */
const startTimeoutMs = 120_000;

/** A long-running process that can be stopped and started again. Every run appends to one log file. */
export class Daemon {
  readonly logFile: string;
  readonly #sandbox: Sandbox;
  readonly #spec: DaemonSpec;
  #child?: ChildProcess;
  #ended = new AbortController();

  constructor(sandbox: Sandbox, spec: DaemonSpec) {
    this.#sandbox = sandbox;
    this.#spec = spec;
    this.logFile = sandbox.write(`logs/${spec.name}.log`, '');
  }

  /** Undefined unless the process is running. */
  get pid(): number | undefined {
    return this.#ended.signal.aborted ? undefined : this.#child?.pid;
  }

  async start({ args = [], env, nodeOptions }: StartOptions = {}): Promise<void> {
    const spec = this.#spec;
    if (this.pid !== undefined) throw new Error(`${spec.name} is already running`);
    const log = openSync(this.logFile, 'a');
    const ended = (this.#ended = new AbortController());
    this.#child = this.#sandbox
      .spawnDaemon(spec.command, [...spec.args, ...args], {
        env: { NODE_OPTIONS: nodeOptions?.join(' '), ...spec.env, ...env },
        log,
      })
      .once('error', (error) => ended.abort(error))
      .once('exit', (code, signal) => ended.abort(new Error(`it exited with ${code ?? signal}`)));
    closeSync(log);
    if (spec.ready) await this.waitFor('its start', spec.ready);
  }

  /** Waits for something that this process brings about. Fails, with the end of its log, as soon as it exits. */
  async waitFor(what: string, condition: () => unknown): Promise<void> {
    try {
      await waitFor(condition, { what, timeoutMs: startTimeoutMs, signal: this.#ended.signal });
    } catch (error) {
      this.#sandbox.signal.throwIfAborted();
      throw new Error(`${this.#spec.name}: ${(error as Error).message}\n${this.tail()}`, { cause: error });
    }
  }

  /** Sends a signal without waiting, as for SIGSTOP and SIGCONT. */
  signal(signal: NodeJS.Signals): void {
    if (this.pid === undefined) throw new Error(`${this.#spec.name} is not running\n${this.tail()}`);
    this.#child!.kill(signal);
  }

  /** Ends the process, if it runs, and returns its exit code: null when the signal killed it. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    if (this.pid !== undefined) {
      this.signal(signal);
      const what = `${this.#spec.name} to exit on ${signal}`;
      await waitFor(() => this.pid === undefined, { what, intervalMs: 10 });
    }
    return this.#child?.exitCode ?? null;
  }

  async restart(signal?: NodeJS.Signals, options?: StartOptions): Promise<void> {
    await this.stop(signal);
    await this.start(options);
  }

  /** Everything that the process wrote to stdout and stderr, in all its runs. */
  logs(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  tail(lines = 20): string {
    return this.logs().trimEnd().split('\n').slice(-lines).join('\n');
  }
}
