import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { outputOf, type Sandbox } from '../../harness/sandbox.ts';

export const root = fileURLToPath(new URL('../../..', import.meta.url));

export type Checkout = Awaited<ReturnType<typeof copyCheckout>>;

const ask = (command: string, ...args: string[]) =>
  execFileSync(command, args, { cwd: root, encoding: 'utf8' });

/**
 * A Git repository of the working tree as it is now, with the dependencies and no dist/. Packing builds, and must
 * not do so under the tests that run this checkout's dist/.
 */
export async function copyCheckout(sandbox: Sandbox) {
  const dir = sandbox.path('checkout');
  const files = ask('git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0');
  for (const file of files.filter((name) => name && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(dir, file));
  }
  symlinkSync(join(root, 'node_modules'), join(dir, 'node_modules'));

  // Where test/interop/install-programs.sh puts them.
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-fed');
  const programs = ['helm', 'actionlint', 'shellcheck'].map((program) => join(cache, program, 'bin'));

  const offline = {
    PATH: [sandbox.env.PATH, ...programs].join(delimiter),
    // What a build needs comes from the cache that `npm ci` filled, in which the registry's URL is part of each key.
    npm_config_offline: 'true',
    npm_config_cache: ask('npm', 'config', 'get', 'cache').trim(),
    npm_config_registry: ask('npm', 'config', 'get', 'registry').trim(),
    npm_config_audit: 'false',
    npm_config_update_notifier: 'false',
    // Nothing listens here, so no test reaches the developer's engine.
    DOCKER_HOST: `unix://${sandbox.path('docker.sock')}`,
  };
  /** Runs a line of shell, in the copy unless `cwd` is given. */
  const attempt = (line: string, { cwd = dir, env = {} }: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) =>
    sandbox.run('sh', ['-ec', `cd "$0"; ${line}`, cwd], { env: { ...offline, ...env } });
  const run: (...args: Parameters<typeof attempt>) => Promise<string> = async (line, options) =>
    outputOf(await attempt(line, options), line);

  await run(
    'git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm copy',
  );
  return { dir, attempt, run };
}
