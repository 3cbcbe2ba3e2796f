import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readFile, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export interface Release {
  version: string;
  commit: string;
}

const repository = fileURLToPath(new URL('../..', import.meta.url));
const run = (cwd: string, command: string, ...args: string[]) => promisify(execFile)(command, args, { cwd });

/** Returns the path of each executable of a release. A commit never changes, so its build is cached. */
export async function buildRelease({ version, commit }: Release): Promise<Record<string, string>> {
  await run(repository, 'git', 'cat-file', '-e', `${commit}^{commit}`).catch((cause: unknown) => {
    const remedy = 'in a shallow clone, run `git fetch --unshallow`';
    throw new Error(`the git history lacks commit ${commit}, which is ${version}; ${remedy}`, { cause });
  });
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-fed');
  const dir = join(cache, `release-${commit}`);
  if (!existsSync(dir)) {
    await mkdir(cache, { recursive: true });
    await buildInto(dir, commit);
  }
  const { bin } = JSON.parse(await readFile(join(dir, 'package.json'), 'utf8'));
  return Object.fromEntries(Object.keys(bin).map((name) => [name, join(dir, bin[name])]));
}

/** Builds beside `dir` and renames, so that an interrupted build is never used. */
async function buildInto(dir: string, commit: string): Promise<void> {
  const source = await mkdtemp(`${dir}-`);
  try {
    await run(repository, 'git', 'archive', `--output=${join(source, 'source.tar')}`, commit);
    await run(source, 'tar', '-xf', 'source.tar');
    await run(source, 'npm', 'ci', '--ignore-scripts', '--include=dev', '--prefer-offline', '--no-audit');
    await run(source, 'npm', 'run', 'build');
    const built = join(source, 'built');
    for (const name of ['dist', 'package.json'])
      await cp(join(source, name), join(built, name), { recursive: true });
    await rename(built, dir).catch((error: unknown) => {
      // Another run finished first.
      if (!existsSync(dir)) throw error;
    });
  } finally {
    await rm(source, { recursive: true, force: true });
  }
}
