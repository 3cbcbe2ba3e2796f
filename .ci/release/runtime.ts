import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EnvHttpProxyAgent, fetch } from 'undici';
import { run, sha256Of } from './tools.ts';

/** The line of Node.js that the image runs. Like the image, a release gets its newest version. */
const major = 24;

/** As krew names them. Windows is left out: krew links a plugin as an .exe there, which a launcher script is not. */
const platforms = ['darwin', 'linux'].flatMap((os) => ['amd64', 'arm64'].map((arch) => ({ os, arch })));

const otherSource = 'try again, or name another source in NODEJS_ORG_MIRROR';

export interface Runtime {
  os: string;
  arch: string;
  executable: string;
  license: string;
}

/** Downloads Node.js for each platform into `dir`, and unpacks only what matches its published checksum. */
export async function fetchRuntimes(nodeUrl: string, dir: string): Promise<Runtime[]> {
  const folder = `${nodeUrl}latest-v${major}.x/`;
  const sumsUrl = `${folder}SHASUMS256.txt`;
  const sums = String(await download(sumsUrl));
  const runtimes: Runtime[] = [];
  for (const { os, arch } of platforms) {
    const target = `${os}-${arch === 'amd64' ? 'x64' : arch}`;
    const line = new RegExp(`^([a-f\\d]{64}) +(node-v${major}\\.\\d+\\.\\d+-${target})\\.tar\\.gz$`, 'm');
    const [, sha256, name] = line.exec(sums) ?? [];
    if (!name) throw new Error(`${sumsUrl} lists no Node.js ${major} for ${target}; ${otherSource}`);

    const url = `${folder}${name}.tar.gz`;
    const bytes = await download(url);
    if (sha256Of(bytes) !== sha256)
      throw new Error(`${url} does not match its published checksum; ${otherSource}`);
    const archive = join(dir, `${name}.tar.gz`);
    writeFileSync(archive, bytes);
    const [executable, license] = [`${name}/bin/node`, `${name}/LICENSE`];
    run('tar', ['-xzf', archive, '-C', dir, executable, license]);
    console.error(`Verified ${name}.`);
    runtimes.push({ os, arch, executable: join(dir, executable), license: join(dir, license) });
  }
  return runtimes;
}

async function download(url: string): Promise<Buffer> {
  const dispatcher = new EnvHttpProxyAgent();
  try {
    const response = await fetch(url, { dispatcher });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    // fetch says only that it failed, and a name with several addresses fails with a code alone.
    const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    throw new Error(`cannot download ${url} (${message.trim() || code}); ${otherSource}`, { cause: error });
  } finally {
    await dispatcher.destroy();
  }
}
