import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Sandbox } from '../harness/sandbox.ts';
import { createRoot, must, unpacked } from './programs.ts';

/** A kubelet would try to pull a tag of `latest`, though the image is there. */
export const images = { product: 'localhost/kubectl-fed:test', pause: 'localhost/pause:test' };

const repository = fileURLToPath(new URL('../..', import.meta.url));
const npmSetting = (name: string) =>
  execFileSync('npm', ['config', 'get', name], { encoding: 'utf8' }).trim();

/** Builds the real Dockerfile with buildah and no network. Returns the folder that has an archive of each image. */
export async function buildImages(sandbox: Sandbox): Promise<string> {
  const storage = [`--root=${sandbox.path('buildah/root')}`, `--runroot=${sandbox.path('buildah/run')}`];
  const buildah = (...args: string[]) =>
    must(sandbox, 'unshare', '--net', '--mount', 'buildah', ...storage, '--storage-driver=vfs', ...args);
  const build = (name: string, file: string, context: string, ...flags: string[]) =>
    buildah(
      'build',
      '--isolation=chroot',
      '--pull-never',
      `--file=${file}`,
      `--tag=${name}`,
      ...flags,
      context,
    );
  const buildFrom = (dir: string, name: string, setting: string) =>
    build(name, sandbox.write('Containerfile', `FROM scratch\nCOPY . /\n${setting}\n`), dir);

  const pause = createRoot(sandbox, 'pause');
  await pause.addBusybox();
  await buildFrom(pause.dir, images.pause, 'CMD ["/bin/sleep", "2147483647"]');
  await buildFrom(
    await createBase(sandbox),
    'docker.io/library/node:24-slim',
    'ENV PATH=/usr/local/bin:/usr/bin:/bin',
  );

  // The build's `npm ci` reads the cache that this checkout's filled, in which the registry's URL is part of each key.
  const npmrc = sandbox.write('npmrc', `offline=true\naudit=false\nregistry=${npmSetting('registry')}\n`);
  await build(
    images.product,
    join(repository, 'manifests/Dockerfile'),
    repository,
    `--volume=${npmrc}:/root/.npmrc`,
    `--volume=${join(npmSetting('cache'), '_cacache')}:/root/.npm/_cacache`,
  );

  for (const [file, name] of Object.entries(images))
    await buildah('push', name, `docker-archive:${sandbox.path(`images/${file}.tar`)}:${name}`);
  return sandbox.path('images');
}

/** Stands in for the base image, which would have to be pulled: a little of Debian, with Node.js 24 and npm. */
async function createBase(sandbox: Sandbox): Promise<string> {
  const base = createRoot(sandbox, 'base');
  base.makeFolders('/root', '/tmp', '/usr/local/lib/node_modules');
  chmodSync(join(base.dir, 'tmp'), 0o1777);
  // A node unpacks every file under emulation, so manuals and character sets stay out.
  const copy = 'tar -C "$1" --exclude=./usr/share --exclude=gconv -c . | tar -C "$2" -x';
  await must(sandbox, 'sh', '-c', copy, 'sh', unpacked.base, base.dir);
  await base.addProgram(join(unpacked.conda, 'bin/node'), '/usr/local/bin/node', { systemLibraries: false });
  const npm = '/usr/local/lib/node_modules/npm';
  await must(sandbox, 'cp', '-R', join(unpacked.conda, 'lib/node_modules/npm'), join(base.dir, npm));
  base.write('/usr/local/bin/npm', `#!/bin/sh\nexec node ${npm}/bin/npm-cli.js "$@"\n`, 0o755);
  base.write('/etc/passwd', 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n');
  base.write('/etc/group', 'root:x:0:\nnode:x:1000:\n');
  return base.dir;
}
