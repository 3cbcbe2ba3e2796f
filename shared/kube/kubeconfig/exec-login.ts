/** The messages call a kubeconfig's `exec` credential plugin a login program. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { dirname, resolve, sep } from 'node:path';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import pLimit from 'p-limit';
import { formatSeconds } from '../../base/duration.ts';
import { FedError } from '../../base/errors.ts';
import { tryParseJson } from '../../base/json.ts';
import { abortable, type Clock, Scope, systemClock } from '../../base/runtime.ts';
import { isRecord, textAt } from '../live-object.ts';
import { bearer, fileProblem, type Login, type UserAuth } from './credentials.ts';
import { permitCommand } from './kuberc.ts';
import { tryParseYaml } from './load.ts';
import type { Section } from './section.ts';

/** A failed or rejected login is not retried for this long, so a command runs the program once, and a watch recovers. */
export const loginRetryMs = 10_000;

interface Run {
  identity: Promise<UserAuth>;
  /** Both are times on the monotonic clock, and infinite while the program runs. */
  retryAt: number;
  expiresAt: number;
  /** The logins that wait for this run. When the last has closed, `scope` ends the program. */
  users: Set<Login>;
  scope: Scope;
}

interface LoginProgram {
  command: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  /** It gets the terminal, so only one such program runs at a time. */
  interactive: boolean;
  installHint?: string;
}

// Cloud CLIs take a core and 100 MB each. A person at a browser or a hardware key needs longer than they do.
// A deadline counts from the program's start, so waiting for a turn costs it nothing.
const background = { limit: pLimit(4), deadlineMs: 30_000 };
const terminal = { limit: pLimit(1), deadlineMs: 120_000 };

const runs = new Map<string, Run>();
const apiVersions = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];

/** Contexts that would run the program with the same input share one run, until its credential expires. */
export function execLogin(
  exec: Section,
  env: NodeJS.ProcessEnv,
  describeCluster: (ca: string | undefined) => object,
  clock: Clock = systemClock,
): Login {
  const apiVersion = exec.text('apiVersion') ?? '';
  if (!apiVersions.includes(apiVersion)) throw exec.error(`set apiVersion to ${apiVersions.join(' or ')}`);
  const written = exec.text('command');
  if (!written) throw exec.error('command is missing; name the login program');
  const isPath = written.includes('/') || written.includes(sep);
  const command = permitCommand(isPath ? resolve(dirname(exec.file), written) : written, env);
  const args = exec.texts('args');
  const ownEnv = Object.fromEntries(
    exec.sections('env').map((item) => [item.text('name') ?? '', item.text('value') ?? '']),
  );
  const interactive = isInteractive(exec);
  const wantsCluster = exec.flag('provideClusterInfo');
  const installHint = exec.text('installHint');

  let run: Run | undefined;
  let closed = false;
  const login: Login = {
    identity(ca) {
      if (closed) return Promise.reject(new FedError('Cancelled', 'the login was cancelled'));
      const spec = { cluster: wantsCluster ? describeCluster(ca) : undefined, interactive };
      const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec });
      const key = JSON.stringify([command, args, ownEnv, info]);
      run = runs.get(key);
      if (!run || clock.now() >= run.expiresAt) {
        const fullEnv = { ...env, ...ownEnv, KUBERNETES_EXEC_INFO: info };
        run = start({ command, args, env: fullEnv, interactive, installHint }, apiVersion, clock);
        runs.set(key, run);
      }
      run.users.add(login);
      return run.identity;
    },
    rejected() {
      if (run) run.expiresAt = Math.min(run.expiresAt, run.retryAt);
    },
    close() {
      closed = true;
      run?.users.delete(login);
      if (run?.users.size !== 0 || run.retryAt !== Infinity) return;
      run.expiresAt = -Infinity;
      run.scope.abort();
    },
  };
  return login;
}

function isInteractive(exec: Section): boolean {
  const mode = exec.text('interactiveMode') ?? 'IfAvailable';
  if (!['Never', 'IfAvailable', 'Always'].includes(mode))
    throw exec.error('set interactiveMode to Never, IfAvailable or Always');
  if (mode === 'Always' && !isatty(0)) {
    throw new FedError(
      'LoginFailed',
      `the login program ${exec.text('command')} needs a terminal; run this command in one`,
    );
  }
  return mode !== 'Never' && isatty(0);
}

function start(program: LoginProgram, apiVersion: string, clock: Clock): Run {
  const scope = new Scope();
  async function logIn(): Promise<UserAuth> {
    let lifeMs = loginRetryMs;
    try {
      const output = await runLoginProgram(program, clock, scope.signal);
      const { expiry, ...identity } = readCredential(output, program.command, apiVersion);
      lifeMs = expiry - Date.now();
      return identity;
    } finally {
      run.retryAt = clock.now() + loginRetryMs;
      run.expiresAt = Math.min(run.expiresAt, clock.now() + lifeMs);
    }
  }
  const run: Run = { identity: logIn(), retryAt: Infinity, expiresAt: Infinity, users: new Set(), scope };
  return run;
}

function readCredential(output: string, command: string, apiVersion: string): UserAuth & { expiry: number } {
  const source = `the login program ${command}`;
  const invalid = (problem: string): FedError =>
    new FedError('LoginFailed', `${source} ${problem}; run it by hand to see its output`);
  const answer = tryParseJson(output) ?? tryParseYaml(output);
  if (!isRecord(answer)) throw invalid('did not print JSON or YAML');
  if (textAt(answer, 'apiVersion') !== apiVersion)
    throw invalid(`did not print an ExecCredential of ${apiVersion}`);
  const field = (name: string): string | undefined => textAt(answer, 'status', name) || undefined;
  const [token, cert, key] = ['token', 'clientCertificateData', 'clientKeyData'].map(field);
  if (!cert !== !key || !(token || cert))
    throw invalid('gave neither a token nor a certificate with its key');
  const expires = field('expirationTimestamp');
  const expiry = expires ? Date.parse(expires) : Infinity;
  if (Number.isNaN(expiry)) throw invalid('gave an expirationTimestamp that is not a time');
  return { authorization: token && bearer(token, source), cert, key, expiry };
}

/** Returns what the program printed. Errors leave out its arguments and output, which may hold secrets. */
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
  // stderr may show a device code, so it is copied. If it were inherited, the program's children could hold it open.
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
