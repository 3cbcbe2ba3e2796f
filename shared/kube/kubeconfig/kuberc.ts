/** The credential plugin policy of kubectl's preferences file, which says what login programs a kubeconfig may run. */
import { accessSync, constants, existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, isAbsolute, join, normalize, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { FedError } from '../../base/errors.ts';
import { isRecord, textAt } from '../live-object.ts';
import { fileProblem } from './credentials.ts';
import { tryParseYaml } from './load.ts';
import { type Section, toSection } from './section.ts';

/** Returns what to run for a kubeconfig's `command`, or throws if the policy forbids it or is broken. */
export function permitCommand(command: string, env: NodeJS.ProcessEnv): string {
  const kuberc = readKuberc(env);
  const allowed = kuberc && allowlistOf(kuberc);
  if (!allowed) return command;
  const refusal = (why: string): FedError =>
    new FedError('LoginFailed', `the login program ${command} ${why}`);
  if (allowed.length === 0)
    throw refusal(
      `may not run, as ${kuberc.file} has credentialPluginPolicy DenyAll; allow it there, or log in another way`,
    );
  // The path that was checked is the one that runs, or a kubeconfig could choose another by setting PATH in its `env`.
  const path = findProgram(command, env);
  if (!path) throw refusal('is not found; install it, or correct the kubeconfig');
  if (allowed.some((entry) => findProgram(entry, env) === path)) return path;
  throw refusal(
    `may not run, as ${path} is not in the credentialPluginAllowlist of ${kuberc.file}; add it there if you trust it`,
  );
}

function readKuberc(env: NodeJS.ProcessEnv): Section | undefined {
  if (env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false') return undefined;
  const file = env.KUBERC ? resolve(env.KUBERC) : join(env.HOME || homedir(), '.kube', 'kuberc');
  let text: string;
  try {
    text = legacyHookDecode(readFileSync(file));
  } catch (cause) {
    if (!env.KUBERC && !existsSync(file)) return undefined;
    const next = env.KUBERC ? 'check KUBERC' : 'make it readable, or set KUBERC=off';
    throw new FedError('BadConfig', `cannot read the kuberc ${file}: ${fileProblem(cause)}; ${next}`);
  }
  const policies = text
    .split(/^---(?=\s)/m)
    .map(tryParseYaml)
    .filter(hasPolicy);
  const preference =
    policies.find((each) => textAt(each, 'apiVersion') === 'kubectl.config.k8s.io/v1beta1') ?? policies[0];
  if (preference) return toSection(preference, file);
  // The rest of the file is kubectl's concern alone.
  if (!/^[^#\r\n]*credentialPlugin\w/im.test(text)) return undefined;
  // kubectl would warn, and run any program. A policy must not lapse because of a typing error.
  throw new FedError(
    'BadConfig',
    `the credential plugin policy in ${file} cannot be read; correct its YAML, with credentialPluginPolicy at the top level`,
  );
}

function hasPolicy(document: unknown): boolean {
  return (
    isRecord(document) && ('credentialPluginPolicy' in document || 'credentialPluginAllowlist' in document)
  );
}

/** The programs that may run, or nothing if all may. */
function allowlistOf(kuberc: Section): string[] | undefined {
  const policy = kuberc.text('credentialPluginPolicy') ?? 'AllowAll';
  if (!['AllowAll', 'DenyAll', 'Allowlist'].includes(policy))
    throw kuberc.error('set credentialPluginPolicy to AllowAll, DenyAll or Allowlist');
  if (policy !== 'Allowlist') {
    if (kuberc.raw('credentialPluginAllowlist'))
      throw kuberc.error(
        'credentialPluginAllowlist needs "credentialPluginPolicy: Allowlist"; set that, or remove the list',
      );
    return policy === 'DenyAll' ? [] : undefined;
  }
  const entries = kuberc.sections('credentialPluginAllowlist');
  if (entries.length === 0)
    throw kuberc.error(
      'credentialPluginAllowlist is missing or empty; list a program, or use the policy DenyAll',
    );
  return entries.map((entry) => {
    // kubectl 1.36 renamed `name` to `command`.
    const [program, other] = new Set([entry.text('command'), entry.text('name')].filter(Boolean));
    if (!program || other) throw entry.error('give each entry one command');
    if (normalize(program) !== program) throw entry.error('write each path without ".", ".." or "//"');
    return program;
  });
}

/** As in kubectl, links are not resolved, and no program is taken from a relative folder of the PATH. */
function findProgram(command: string, { PATH = '' }: NodeJS.ProcessEnv): string | undefined {
  const folders = PATH.split(delimiter).filter((folder) => isAbsolute(folder));
  const paths = basename(command) === command ? folders.map((folder) => join(folder, command)) : [command];
  return paths.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}
