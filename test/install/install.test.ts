import { readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { linkProduct } from '../harness/link-product.ts';
import { outputOf, Sandbox } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { type Checkout, copyCheckout, root } from './support/copy-checkout.ts';
import { followDockerfile } from './support/follow-dockerfile.ts';
import { installLikeKrew } from './support/install-like-krew.ts';
import { serveRuntimes, thisPlatform } from './support/serve-runtimes.ts';

const { name, version } = manifest;
const npmWays = ['the npm tarball', 'a git URL'] as const;
const ways = [...npmWays, 'krew and the image'] as const;

let sandbox: Sandbox;
let image: string;
/** For each way to install, the path of each executable. */
let installs: Record<(typeof ways)[number], Record<string, string>>;

const executablesIn = (prefix: string) =>
  Object.fromEntries(Object.keys(manifest.bin).map((file) => [file, join(prefix, 'bin', file)]));

/** With an empty cache and no network, this fails if the package has anything to download. */
const installTarball = (checkout: Checkout, prefix: string) =>
  checkout.run('npm install -g "./$(npm pack --silent)"', {
    env: { npm_config_prefix: prefix, npm_config_cache: sandbox.path('empty-cache') },
  });

const installGitUrl = (checkout: Checkout, prefix: string) =>
  checkout.run('npm install -g --install-links "git+file://$REPOSITORY"', {
    cwd: sandbox.dir,
    env: { npm_config_prefix: prefix, REPOSITORY: checkout.dir },
  });

/** Also runs the commands that krew prints for the user, which link completion. */
async function installRelease(checkout: Checkout, krewRoot: string) {
  await serveRuntimes(sandbox, { real: true });
  await checkout.run('npm run release -- --base-url https://downloads.invalid');
  const released = (file: string) => join(checkout.dir, 'release', file);
  const caveats = await installLikeKrew(
    sandbox,
    krewRoot,
    released('fed.yaml'),
    released(`${name}-${version}-${thisPlatform}.tar.gz`),
  );
  await checkout.run(caveats.match(/^ {2}.*/gm)!.join('\n'), { env: { KREW_ROOT: krewRoot } });
}

beforeAll(async () => {
  sandbox = new Sandbox();
  const checkout = await copyCheckout(sandbox);
  const [tarball, git, krew] = [sandbox.path('tarball'), sandbox.path('git'), sandbox.path('krew')];
  const [{ dir, entryPoint }] = await Promise.all([
    followDockerfile(sandbox, checkout),
    installGitUrl(checkout, git),
    // Both build in the copy.
    installTarball(checkout, tarball).then(() => installRelease(checkout, krew)),
  ]);
  image = dir;
  installs = {
    'the npm tarball': executablesIn(tarball),
    'a git URL': executablesIn(git),
    'krew and the image': { ...executablesIn(krew), 'fed-agent': entryPoint },
  };
  // No install may lean on what it was built from.
  for (const source of [checkout.dir, sandbox.path('stages/build')]) rmSync(source, { recursive: true });
});
afterAll(() => sandbox?.stop());

const run = async (command: string, ...args: string[]) => outputOf(await sandbox.run(command, args), command);
/** An executable is in dist/, or in bin/ beside it. */
const distOf = (executable: string) => join(realpathSync(executable), '../../dist');

describe.each(ways)('installed from %s', (way) => {
  test('all three executables work', async () => {
    const installed = installs[way];
    expect(await run(installed['kubectl-fed']!, 'version', '--client')).toContain(version);
    expect(await run(installed['fed-agent']!, '--version')).toBe(`${version}\n`);
    expect(await run(installed['kubectl_complete-fed']!, 'diagn')).toMatch(/^diagnose\b.*\n:4\n$/);
  });

  test('init prints the manifests that the checkout prints', async () => {
    const init = ['init', '--image', 'fed:1', '--dry-run', '--offline'];
    const printed = await run(installs[way]['kubectl-fed']!, ...init);
    expect(printed).toContain('kind: APIService');
    expect(printed).toBe(await run(join(root, manifest.bin['kubectl-fed']), ...init));
  });

  test('our license and those of the bundled packages come with it', () => {
    const read = (executable: string, file: string) =>
      readFileSync(join(distOf(installs[way][executable]!), file), 'utf8');
    const licenseOf = (dir: string) => readFileSync(join(root, dir, 'LICENSE'), 'utf8').trim();
    expect(read('kubectl-fed', '../LICENSE')).toContain(licenseOf('.'));
    expect(read('fed-agent', '../LICENSE')).toContain(licenseOf('.'));
    expect(read('kubectl-fed', 'plugin/LICENSES.txt')).toContain(licenseOf('node_modules/yaml'));
    expect(read('fed-agent', 'agent/LICENSES.txt')).toContain(licenseOf('node_modules/ws'));
    // This one is only at the top of a source file, in @bufbuild/protobuf.
    expect(read('fed-agent', 'agent/LICENSES.txt')).toContain('Copyright 2008 Google Inc.');
  });
});

test.each(npmWays)('the package from %s holds what users need, and no dependency', (way) => {
  expect(readdirSync(dirname(distOf(installs[way]['kubectl-fed']!))).sort()).toEqual([
    'CHANGELOG.md',
    'LICENSE',
    'README.md',
    'dist',
    'manifests',
    'package.json',
  ]);
});

test('the plugin from krew needs nothing on the PATH, also to complete a name', async () => {
  const installed = installs['krew and the image'];
  const KUBECONFIG = sandbox.write('contexts', 'contexts: [{ name: eu-1, context: { cluster: eu } }]');
  const bare = async (executable: string, ...args: string[]) =>
    outputOf(await sandbox.run(installed[executable]!, args, { env: { PATH: '', KUBECONFIG } }), executable);
  expect(await bare('kubectl-fed', 'version', '--client')).toContain(version);
  expect(await bare('kubectl_complete-fed', 'get', '--contexts', 'eu')).toMatch(/^eu-1\b/);
});

test("the image's user can read its files, though only the owner could read the checkout", async () => {
  expect(await run('find', image, '-mindepth', '2', '!', '-perm', '-004')).toBe('');
});

describe('with a fleet', () => {
  let fleet: Fleet;
  beforeAll(async () => {
    fleet = await startFleet({
      controlPlane: { controllers: false },
      members: [{ name: 'eu-1', controllers: false }],
    });
    await fleet.member('eu-1').createPods({ namespace: 'shop', app: 'web', count: 2 });
  });
  afterAll(() => fleet?.stop());

  test.each(ways)('the hub, agent and plugin from %s answer a query', async (way) => {
    const member = fleet.member('eu-1');
    await member.agent.stop();
    linkProduct(fleet.sandbox, installs[way]);
    await fleet.hub.restart();
    await member.agent.start();
    await fleet.waitForState('eu-1', 'Ready');

    expect(await fleet.fed(['get', 'pods', '-A', '--max-stale=0'])).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^CLUSTER .*\neu-1 +shop +web-0 .*\neu-1 +shop +web-1 .*\n$/),
      stderr: '',
    });
    expect((await fleet.kubectl(['__complete', 'fed', 'diagnose', 'eu'])).stdout).toMatch(/^eu-1\b/);

    const examples = join(distOf(installs[way]['kubectl-fed']!), '../manifests/examples');
    expect((await fleet.kubectl(['kustomize', join(examples, 'few-nodes')])).stdout).toContain(
      'kind: DaemonSet',
    );
  });
});
