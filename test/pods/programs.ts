/** What install-programs.sh has unpacked, and how programs get from this machine into a node or an image. */
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { outputOf, type Sandbox } from '../harness/sandbox.ts';

const cache = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-fed/pods');

/** Asking for a version gets conda-forge's build, which has a kubelet, whatever is on the PATH. */
export const kubernetesVersion = '1.34';

export const unpacked = {
  /** The kernel, busybox, containerd, runc and the CNI plugins. */
  node: join(cache, 'node'),
  /** As much of Debian as the Dockerfile's steps need. */
  base: join(cache, 'base'),
  /** Node.js 24 and CoreDNS. */
  conda: join(cache, 'conda'),
};

/** Runs a command that has to succeed, and returns its output. */
export async function must(sandbox: Sandbox, command: string, ...args: string[]): Promise<string> {
  return outputOf(await sandbox.run(command, args), [command, ...args].join(' '));
}

/** A folder that becomes the root of a disk or an image. */
export function createRoot(sandbox: Sandbox, name: string) {
  const dir = sandbox.path(`roots/${name}`);
  const place = (path: string) => sandbox.path(join('roots', name, path));
  const copy = (source: string, path: string) => copyFileSync(source, place(path));
  return {
    dir,
    copy,
    write: (path: string, content: string, mode = 0o644) => writeFileSync(place(path), content, { mode }),
    link: (target: string, path: string) => symlinkSync(target, place(path)),
    makeFolders(...paths: string[]) {
      for (const path of paths) mkdirSync(place(path), { recursive: true });
    },

    /** Copies a program with the libraries that it loads. conda-forge's look for their own in `../lib`. */
    async addProgram(source: string, path: string, { systemLibraries = true } = {}) {
      copy(source, path);
      // ldd fails on a static program, and lists nothing.
      const { stdout } = await sandbox.run('ldd', [source]);
      for (const library of stdout.match(/\/\S+/g) ?? []) {
        if (!/^(\/usr)?\/lib/.test(library)) copy(library, join(dirname(path), '../lib', basename(library)));
        else if (systemLibraries) copy(library, library);
      }
    },

    async addBusybox() {
      const busybox = join(unpacked.node, 'bin/busybox');
      copy(busybox, '/bin/busybox');
      for (const applet of (await must(sandbox, busybox, '--list')).trim().split('\n'))
        if (applet !== 'busybox') symlinkSync('busybox', place(`/bin/${applet}`));
    },
  };
}
