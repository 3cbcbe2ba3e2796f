import { chmodSync, existsSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { reservePort } from '../harness/reserve-port.ts';
import { type RunResult, Sandbox } from '../harness/sandbox.ts';
import { type Checkout, copyCheckout } from './support/copy-checkout.ts';
import { serveRuntimes, thisPlatform } from './support/serve-runtimes.ts';

const { name, version } = manifest;
const baseUrl = '--base-url https://downloads.invalid/v1';
const archive = `${name}-${version}.tgz`;
const image = `${name}-${version}-image.tar`;
const plugin = (platform: string) => `${name}-${version}-${platform}.tar.gz`;
const platforms = ['darwin-amd64', 'darwin-arm64', 'linux-amd64', 'linux-arm64'];
const charts = [`kubectl-fed-hub-${version}.tgz`, `kubectl-fed-member-${version}.tgz`];

let sandbox: Sandbox;
let checkout: Checkout;
let runtimes: Awaited<ReturnType<typeof serveRuntimes>>;
beforeAll(async () => {
  sandbox = new Sandbox();
  checkout = await copyCheckout(sandbox);
  runtimes = await serveRuntimes(sandbox);
});
afterAll(() => sandbox?.stop());

const release = (args = baseUrl, env?: NodeJS.ProcessEnv) =>
  checkout.attempt(`npm run --silent release -- ${args}`, { env });
const released = (file: string) => join(checkout.dir, 'release', file);
const checkSums = () => checkout.run('cd release; shasum -a 256 -c SHA256SUMS');

async function expectRefusal(cause: string, ...how: Parameters<typeof release>) {
  const kept = sandbox.write('checkout/release/kept', '');
  const { code, stderr } = await release(...how);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toContain(cause);
  expect(existsSync(kept)).toBe(true);
}

describe('a release with no tag and no engine', () => {
  let result: RunResult;
  let root: string;
  beforeAll(async () => {
    sandbox.write(`checkout/release/${image}`, 'of an earlier run');
    // As on a machine that keeps new files private, and where a tagged release was once tried by hand.
    result = await checkout.attempt(`umask 077; npm run --silent release -- ${baseUrl}`, {
      env: { KUBECTL_FED_RELEASE_IMAGE: 'left:over' },
    });
    root = dirname(sandbox.path(`a $folder's name/${name}/bin`));
    await checkout.run(`tar -xzf release/${plugin(thisPlatform)} -C "$TO"`, { env: { TO: dirname(root) } });
  });
  const launch = (path: string, ...args: string[]) => sandbox.run(path, args, { env: { PATH: '' } });

  test('has all but the image, and says so', async () => {
    const files = ['fed.yaml', archive, ...platforms.map(plugin), ...charts].sort();
    expect(result).toEqual({
      code: 0,
      stdout: ['SHA256SUMS', ...files].map((file) => `release/${file}\n`).join(''),
      stderr: expect.stringContaining('warning: the image was not built'),
    });
    expect(await checkSums()).toBe(files.map((file) => `${file}: OK\n`).join(''));
  });

  test.each(platforms)(
    "krew gets the archive with the runtime of %s, and that runtime's license",
    async (platform) => {
      const [os, arch] = platform.split('-');
      const file = plugin(platform);
      const [sha256] = (await checkout.run(`shasum -a 256 release/${file}`)).split(' ');
      expect(parse(readFileSync(released('fed.yaml'), 'utf8')).spec.platforms).toContainEqual({
        selector: { matchLabels: { os, arch } },
        uri: `https://downloads.invalid/v1/${file}`,
        sha256,
        bin: `${name}/bin/kubectl-fed`,
      });
      const read = (path: string) => checkout.run(`tar -xzOf release/${file} ${name}/runtime/${path}`);
      const target = platform.replace('amd64', 'x64');
      expect(await read('node')).toContain(`# ${target}\n`);
      expect(await read('LICENSE')).toBe(`The license of ${target}\n`);
    },
  );

  test('every user can run an archive that root has unpacked, and none can change it', async () => {
    const listing = await checkout.run(`tar --numeric-owner -tvzf release/${plugin(thisPlatform)}`);
    for (const line of listing.trimEnd().split('\n'))
      expect(line).toMatch(/^(.rwxr-xr-x|-rw-r--r--) +(0\/0|\d+ 0 +0) /);
  });

  test('each launcher works with an empty PATH, and through relative links', async () => {
    symlinkSync(`../a $folder's name/${name}/bin/kubectl-fed`, sandbox.path('links/kubectl-fed'));
    symlinkSync('kubectl-fed', sandbox.path('links/kubectl_complete-fed'));
    for (const bin of [join(root, 'bin'), sandbox.path('links')]) {
      expect((await launch(join(bin, 'kubectl-fed'), 'version', '--client')).stdout).toContain(version);
      expect((await launch(join(bin, 'kubectl_complete-fed'), 'diagn')).stdout).toMatch(/^diagnose\b/);
    }
    expect((await launch(join(root, 'bin/fed-agent'), '--version')).stdout).toBe(`${version}\n`);
  });

  test('arguments reach the plugin as they are, and its exit code comes back', async () => {
    expect(await launch(join(root, 'bin/kubectl-fed'), 'two  $words *')).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(/^error: unknown command "two {2}\$words \*".*\n$/),
    });
  });

  test("a login program is found on the user's PATH, and gets it unchanged", async () => {
    const login = sandbox.write('logins/login', '#!/bin/sh\necho "$PATH" > "$HOME/seen"; exit 1\n');
    chmodSync(login, 0o700);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: 'login',
      interactiveMode: 'Never',
    };
    const config = {
      clusters: [{ name: 'eu', cluster: { server: `https://127.0.0.1:${await reservePort(sandbox)}` } }],
      users: [{ name: 'alice', user: { exec } }],
      contexts: [{ name: 'eu-1', context: { cluster: 'eu', user: 'alice' } }],
    };
    const KUBECONFIG = sandbox.write('kubeconfig', JSON.stringify(config));
    const env = { PATH: dirname(login), KUBECONFIG };
    await sandbox.run(join(root, 'bin/kubectl-fed'), ['get', 'pods', '--contexts=eu-1'], { env });
    expect(readFileSync(sandbox.path('seen'), 'utf8')).toBe(`${env.PATH}\n`);
  });

  test("has no default image, whatever the builder's or the user's environment holds", async () => {
    const env = { KUBECTL_FED_RELEASE_IMAGE: 'left:over' };
    expect(
      await sandbox.run(join(root, 'bin/kubectl-fed'), ['init', '--dry-run', '--offline'], { env }),
    ).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('init needs --image'),
    });
    for (const chart of charts)
      expect(parse(await checkout.run(`helm show values release/${chart}`)).image).toBe('');
  });
});

test('an old dist/ is not packed, even where npm is set to run no scripts', async () => {
  sandbox.write('checkout/dist/old.js', '');
  expect((await release(undefined, { npm_config_ignore_scripts: 'true' })).code).toBe(0);
  const packed = await checkout.run(`tar -tzf release/${archive}`);
  expect(packed).toContain('package/dist/kubectl-fed.js');
  expect(packed).not.toContain('old.js');
});

test.each([
  ['', '--base-url is missing'],
  ['--base-url downloads.invalid/v1', 'must be an http or https URL'],
  ['--base-url file:///tmp', 'must be an http or https URL'],
  ['--base-url https://me:secret@downloads.invalid', 'no login'],
  ['--base-url "https://downloads.invalid/?v=1"', 'query'],
  ['--url https://downloads.invalid', "'--url'"],
  [`${baseUrl} --image registry.invalid/fed`, 'give both --tag and --image'],
  [`${baseUrl} --tag v${version}`, 'give both --tag and --image'],
  [`${baseUrl} --tag v0.0.1 --image registry.invalid/fed`, `"v0.0.1" does not match version ${version}`],
  [`${baseUrl} --tag v${version} --image registry.invalid/fed:1`, 'with no tag'],
  [`${baseUrl} --tag v${version} --image registry.invalid/fed`, 'a tagged release needs its image'],
])('"%s" is refused in one line, and the last release stays', (args, cause) => expectRefusal(cause, args));

test.each([
  [
    'node-v24.1.0-darwin-x64.tar.gz',
    'other bytes',
    'darwin-x64.tar.gz does not match its published checksum',
  ],
  ['node-v24.1.0-darwin-x64.tar.gz', undefined, 'darwin-x64.tar.gz (the server answered 404)'],
  ['SHASUMS256.txt', '<html>Sign in</html>', 'SHASUMS256.txt lists no Node.js 24 for darwin-x64'],
])('a site whose %s is %s is refused in one line', async (file, content, cause) => {
  const right = runtimes.get(file)!;
  onTestFinished(() => void runtimes.set(file, right));
  if (content) runtimes.set(file, content);
  else runtimes.delete(file);
  await expectRefusal(cause);
});

test('a helm that does not run is named in one line', async () => {
  chmodSync(sandbox.write('bin/helm', '#!/bin/sh\nexit 127\n'), 0o700);
  onTestFinished(() => rmSync(join(sandbox.bin, 'helm')));
  await expectRefusal('put it on the PATH');
});

test('a site that cannot be reached is named in one line', async () => {
  const NODEJS_ORG_MIRROR = `http://127.0.0.1:${await reservePort(sandbox)}`;
  await expectRefusal(`${NODEJS_ORG_MIRROR}/latest-v24.x/SHASUMS256.txt (connect ECONNREFUSED`, baseUrl, {
    NODEJS_ORG_MIRROR,
  });
});

describe('with a stand-in for docker', () => {
  const standIn = (build: string) =>
    chmodSync(sandbox.write('bin/docker', `#!/bin/sh\n[ "$1" = info ] || ${build}\n`), 0o700);
  afterEach(() => rmSync(join(sandbox.bin, 'docker')));

  test('one image is asked for, for both processors, and gets a checksum', async () => {
    standIn(`echo "$@" > release/${image}`);
    expect(await release()).toMatchObject({ code: 0, stderr: expect.not.stringContaining('not built') });
    expect(readFileSync(released(image), 'utf8').split(' ')).toEqual(
      expect.arrayContaining([
        '--platform=linux/amd64,linux/arm64',
        `--output=type=oci,dest=release/${image}`,
      ]),
    );
    expect(await checkSums()).toContain(`${image}: OK`);
  });

  test('a failed build fails the release, which gets no checksums', async () => {
    standIn('exit 1');
    expect(await release()).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('the release is incomplete'),
    });
    expect(existsSync(released('SHA256SUMS'))).toBe(false);
  });
});
