import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { EnvHttpProxyAgent, fetch } from 'undici';
import { type Archive, envtestArchives } from './envtest-archives.ts';
import { outputOf, Sandbox } from './sandbox.ts';

export interface Binaries {
  etcd: string;
  apiServer: string;
  kubectl: string;
  /** The envtest archives have none. */
  controllerManager?: string;
}

export interface FindOptions {
  /** A minor version such as `1.29`. Asking for one passes over KUBEBUILDER_ASSETS and PATH, which may hold any. */
  version?: string;
  env?: NodeJS.ProcessEnv;
  archives?: typeof envtestArchives;
  report?: (line: string) => void;
}

const defaultVersion = '1.34';
const required = 'etcd, kube-apiserver and kubectl';

/** Finds Kubernetes in KUBEBUILDER_ASSETS, on PATH or in the cache, which it fills on first use. */
export async function findBinaries(options: FindOptions = {}): Promise<Binaries> {
  const { version = defaultVersion, env = process.env, archives = envtestArchives } = options;
  const { report = (line) => process.stderr.write(`${line}\n`) } = options;
  const path = (env.PATH ?? '').split(delimiter).filter(Boolean);
  if (!options.version) {
    const assets = env.KUBEBUILDER_ASSETS;
    const found = binariesIn(assets ? [assets] : path);
    if (found) return found;
    if (assets) throw new Error(`KUBEBUILDER_ASSETS (${assets}) must hold ${required}; correct or unset it`);
  }

  const prefix = resolve(
    env.XDG_CACHE_HOME || join(homedir(), '.cache'),
    'kubectl-fed',
    `kubernetes-${version}`,
  );
  if (!existsSync(prefix)) {
    const conda = which('micromamba', path) ?? which('conda', path);
    const archive = archives[version]?.[`${process.platform}-${process.arch}`];
    const sources: Source[] = [];
    if (conda) sources.push({ name: 'conda-forge', fill: fromConda(conda, version, env) });
    if (archive) sources.push({ name: 'the envtest archive', fill: fromArchive(archive) });
    await installFromFirst(sources, prefix, version, report);
  }
  const cached = binariesIn([join(prefix, 'bin')]);
  if (!cached) throw new Error(`${prefix}/bin must hold ${required}; remove ${prefix} to install them again`);
  return cached;
}

interface Source {
  name: string;
  /** Creates `prefix`, with the binaries in its `bin`. */
  fill: (sandbox: Sandbox, prefix: string) => Promise<void>;
}

/** Installs beside the cache and renames, so that nobody sees half of it. Of two runs at once, the first wins. */
async function installFromFirst(
  sources: Source[],
  prefix: string,
  version: string,
  report: (line: string) => void,
) {
  await mkdir(dirname(prefix), { recursive: true });
  for (const { name, fill } of sources) {
    report(`Installing Kubernetes ${version} from ${name} into ${prefix} (first run only)`);
    const sandbox = new Sandbox(`${prefix}.partial-`);
    try {
      const staged = sandbox.path('prefix');
      await fill(sandbox, staged);
      if (!binariesIn([join(staged, 'bin')])) throw new Error(`it does not hold ${required}`);
      await rename(staged, prefix);
      return;
    } catch (error) {
      sandbox.signal.throwIfAborted();
      if (existsSync(prefix)) return;
      const { message, cause } = error as Error;
      report(
        `Installing from ${name} failed: ${message}${cause instanceof Error ? `: ${cause.message}` : ''}`,
      );
    } finally {
      await sandbox.stop();
    }
  }
  throw new Error(
    `cannot install Kubernetes ${version}; put micromamba or conda on PATH, or ${required} into ${prefix}/bin`,
  );
}

function fromConda(conda: string, version: string, env: NodeJS.ProcessEnv): Source['fill'] {
  return async (sandbox, prefix) => {
    const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'];
    const args = [
      'create',
      '-q',
      '-y',
      '-p',
      prefix,
      '-c',
      'conda-forge',
      '--override-channels',
      ...packages,
    ];
    outputOf(await sandbox.run(conda, args, { env }), conda);
  };
}

function fromArchive({ url, sha512 }: Archive): Source['fill'] {
  return async (sandbox, prefix) => {
    const dispatcher = new EnvHttpProxyAgent();
    sandbox.defer(() => dispatcher.destroy());
    const response = await fetch(url, { dispatcher, signal: sandbox.signal });
    if (!response.ok) throw new Error(`${url} answered ${response.status}`);
    const archive = Buffer.from(await response.arrayBuffer());
    if (createHash('sha512').update(archive).digest('hex') !== sha512) {
      throw new Error(`${url} does not match its checksum`);
    }
    const file = sandbox.path('envtest.tar.gz');
    const bin = join(prefix, 'bin');
    await Promise.all([writeFile(file, archive), mkdir(bin, { recursive: true })]);
    // The binaries are in controller-tools/envtest/.
    outputOf(await sandbox.run('tar', ['-xzf', file, '-C', bin, '--strip-components=2']), 'tar');
  };
}

function binariesIn(dirs: string[]): Binaries | undefined {
  const [etcd, apiServer, kubectl] = ['etcd', 'kube-apiserver', 'kubectl'].map((name) => which(name, dirs));
  if (!etcd || !apiServer || !kubectl) return undefined;
  return { etcd, apiServer, kubectl, controllerManager: which('kube-controller-manager', dirs) };
}

function which(name: string, dirs: string[]): string | undefined {
  return dirs.map((dir) => resolve(dir, name)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
