import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { krewManifest } from './krew-manifest.ts';

const { name, version } = manifest;
const out = 'release';
const usage =
  'run `npm run release -- --base-url URL`, with the URL of the folder that users will download from';

function parseBaseUrl(): string {
  const text = parseArgs({ options: { 'base-url': { type: 'string' } } }).values['base-url'];
  if (!text) throw new Error(`--base-url is missing; ${usage}`);
  const url = URL.parse(text);
  // The manifest is public, and the archive's name goes at the URL's end.
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    throw new Error(`--base-url must be an http or https URL with no login, query or fragment; ${usage}`);
  }
  return url.href.replace(/\/*$/, '/');
}

/** Shows the command's output on stderr, as stdout is for the result. */
function run(command: string, args: string[], advice = 'see its output above'): void {
  const { status, error } = spawnSync(command, args, { stdio: ['ignore', 2, 2] });
  if (error) throw error;
  if (status !== 0)
    throw new Error(`\`${command} ${args[0]}\` failed, so the release is incomplete; ${advice}`);
}

function buildImage(): void {
  const platforms = '--platform=linux/amd64,linux/arm64';
  const output = `--output=type=oci,dest=${out}/${name}-${version}-image.tar`;
  run(
    'docker',
    ['buildx', 'build', platforms, '--file=manifests/Dockerfile', `--tag=${name}:${version}`, output, '.'],
    'it needs the buildx plugin, and the containerd image store or `docker buildx create --use`',
  );
}

const sha256Of = (file: string) =>
  createHash('sha256')
    .update(readFileSync(`${out}/${file}`))
    .digest('hex');

function release(): void {
  const baseUrl = parseBaseUrl();
  rmSync(out, { recursive: true, force: true });
  mkdirSync(out);

  // Not left to `prepare`, which npm's ignore-scripts setting skips: an old dist/ would be packed.
  run('npm', ['run', '--silent', 'build']);
  run('npm', ['pack', '--loglevel=error', '--ignore-scripts', `--pack-destination=${out}`]);
  const archive = `${name}-${version}.tgz`;
  const plugin = krewManifest({ uri: baseUrl + archive, sha256: sha256Of(archive) });
  writeFileSync(`${out}/${plugin.metadata.name}.yaml`, stringify(plugin, { lineWidth: 0 }));

  const hasEngine = spawnSync('docker', ['info'], { stdio: 'ignore' }).status === 0;
  if (hasEngine) buildImage();

  const sums = readdirSync(out).map((file) => `${sha256Of(file)}  ${file}\n`);
  writeFileSync(`${out}/SHA256SUMS`, sums.join(''));
  for (const file of readdirSync(out)) console.log(`${out}/${file}`);
  if (!hasEngine) {
    console.error(
      'warning: the image was not built, as `docker info` finds no engine; start one and run this again',
    );
  }
}

try {
  release();
} catch (error) {
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
}
