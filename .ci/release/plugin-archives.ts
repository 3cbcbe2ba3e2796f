import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };
import type { Runtime } from './runtime.ts';
import { run } from './tools.ts';

const { name, version, bin } = manifest;

/** Where an archive has the launcher of an executable. */
export const launcherPath = (executable: string) => `${name}/bin/${executable}`;

/** Writes one archive per runtime to `out`: the files of the npm package, the runtime and the launchers. */
export function packPlugins(npmArchive: string, runtimes: Runtime[], temp: string, out: string) {
  const root = join(temp, name);
  mkdirSync(root);
  run('tar', ['-xzf', npmArchive, '-C', root, '--strip-components=1']);
  // They are copies, as krew refuses an archive that holds a link.
  for (const executable of Object.keys(bin))
    cpSync(new URL('launcher.sh', import.meta.url), join(temp, launcherPath(executable)));

  // When root unpacks an archive, tar restores its owners, and the builder's user ID may be anybody's there.
  const isGnu = execFileSync('tar', ['--version']).includes('GNU tar');
  const owner = isGnu ? ['--owner=0', '--group=0'] : ['--uid=0', '--gid=0'];

  return runtimes.map(({ os, arch, executable, license }) => {
    cpSync(executable, join(root, 'runtime/node'));
    cpSync(license, join(root, 'runtime/LICENSE'));
    run('chmod', ['-R', 'u=rwX,go=rX', root]);
    const file = `${name}-${version}-${os}-${arch}.tar.gz`;
    // Without this variable, the tar of macOS adds a file of attributes for each file.
    const env = { COPYFILE_DISABLE: '1' };
    run('tar', ['-czf', join(out, file), '--numeric-owner', ...owner, '-C', temp, name], { env });
    return { os, arch, file };
  });
}
