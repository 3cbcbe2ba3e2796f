import { mkdtempSync, rmSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FedError } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import { apiVersionOf } from '../../../shared/kube/objects.ts';
import { runKubectl } from '../../client/kubectl.ts';
import type { Described, Subject } from './description.ts';
import { kubeconfigFor } from './kubeconfig.ts';
import { readKubectlLog } from './kubectl-log.ts';

const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/**
 * Runs `kubectl describe`. Each run has its kubeconfig and its discovery cache in a private folder, so no credential is
 * on a command line, and the user's own cache never learns from last-known data. The folder goes with this object, or
 * with the process if a signal ends it.
 */
export class Describer implements Disposable {
  readonly #options: { showEvents: boolean; timeoutMs: number };
  readonly #life = new Scope();
  readonly #folder: string;

  constructor(options: { showEvents: boolean; timeoutMs: number }) {
    this.#options = options;
    try {
      this.#folder = mkdtempSync(join(tmpdir(), 'kubectl-fed-describe-'));
    } catch (cause) {
      const why = FedError.from(cause).message;
      throw new FedError('BadConfig', `cannot make a folder for kubectl (${why}); set TMPDIR`, { cause });
    }
    for (const name of interrupts) process.on(name, this.#interrupt);
  }

  async describe(connection: Connection, subjects: Subject[]): Promise<Described> {
    const { showEvents, timeoutMs } = this.#options;
    const folder = await mkdtemp(join(this.#folder, 'run-'));
    try {
      const kubeconfig = join(folder, 'config');
      await writeFile(kubeconfig, await kubeconfigFor(connection), { mode: 0o600 });
      // On stdin, any number of objects in any namespaces take one run, and no name can pass for a flag or a prefix.
      const items = subjects.map(({ resource, namespace, name }) => ({
        apiVersion: apiVersionOf(resource),
        kind: resource.kind,
        metadata: { namespace, name },
      }));
      const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${folder}`, `--show-events=${showEvents}`];
      const { ok, stdout, stderr } = await runKubectl(['describe', '-f', '-', '-v=6', ...flags], {
        neededBy: 'describe',
        input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
        silenceMs: timeoutMs,
        signal: this.#life.signal,
      });
      return { ok, text: stdout, ...readKubectlLog(stderr, connection.server) };
    } finally {
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  [Symbol.dispose](): void {
    for (const name of interrupts) process.off(name, this.#interrupt);
    this.#life.abort();
    // A kubectl that is just ending may still add to its cache.
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
  }

  readonly #interrupt = (name: NodeJS.Signals): void => {
    this[Symbol.dispose]();
    process.kill(process.pid, name);
  };
}
