import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { packCharts } from './charts.ts';
import { krewManifest } from './krew-manifest.ts';
import { type Options, readOptions } from './options.ts';
import { packPlugins } from './plugin-archives.ts';
import { fetchRuntimes } from './runtime.ts';
import { run, sha256Of, succeeds } from './tools.ts';

const { name, version } = manifest;
const out = 'release';

const checksum = (file: string) => sha256Of(readFileSync(`${out}/${file}`));

function packNpm(image = ''): string {
  const build = ['run', '--silent', 'build'];
  // Some versions of npm build again when they pack, so both commands get the image.
  const env = { KUBECTL_FED_RELEASE_IMAGE: image };
  // Not left to `prepare`, which npm's ignore-scripts setting skips: an old dist/ would be packed.
  run('npm', build, { env });
  try {
    run('npm', ['pack', '--loglevel=error', '--ignore-scripts', `--pack-destination=${out}`], { env });
  } finally {
    // The checkout's own dist/ must not keep the default.
    if (image) run('npm', build, { env: { KUBECTL_FED_RELEASE_IMAGE: '' } });
  }
  return `${out}/${name}-${version}.tgz`;
}

function buildImage(image = `${name}:${version}`): void {
  const platforms = '--platform=linux/amd64,linux/arm64';
  const output = `--output=type=oci,dest=${out}/${name}-${version}-image.tar`;
  run(
    'docker',
    ['buildx', 'build', platforms, '--file=manifests/Dockerfile', `--tag=${image}`, output, '.'],
    {
      advice: 'it needs the buildx plugin, and the containerd image store or `docker buildx create --use`',
    },
  );
}

async function release({ baseUrl, nodeUrl, image }: Options, temp: string): Promise<void> {
  // What is most likely to fail comes before the last release is removed.
  const hasEngine = succeeds('docker', 'info');
  const noEngine = '`docker info` finds no engine; start one and run this again';
  if (image && !hasEngine) throw new Error(`a tagged release needs its image, and ${noEngine}`);
  if (!succeeds('helm', 'version'))
    throw new Error('the charts are packed with helm; put it on the PATH and run this again');
  const runtimes = await fetchRuntimes(nodeUrl, temp);
  rmSync(out, { recursive: true, force: true });
  mkdirSync(out);

  const archives = packPlugins(packNpm(image), runtimes, temp, out);
  const plugin = krewManifest(
    archives.map(({ file, ...platform }) => ({ ...platform, uri: baseUrl + file, sha256: checksum(file) })),
  );
  writeFileSync(`${out}/${plugin.metadata.name}.yaml`, stringify(plugin, { lineWidth: 0 }));
  packCharts(image, temp, out);
  if (hasEngine) buildImage(image);

  const sums = readdirSync(out).map((file) => `${checksum(file)}  ${file}\n`);
  writeFileSync(`${out}/SHA256SUMS`, sums.join(''));
  for (const file of readdirSync(out)) console.log(`${out}/${file}`);
  if (!hasEngine) console.error(`warning: the image was not built, as ${noEngine}`);
}

const temp = mkdtempSync(join(tmpdir(), `${name}-release-`));
try {
  await release(readOptions(), temp);
} catch (error) {
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  rmSync(temp, { recursive: true, force: true });
}
