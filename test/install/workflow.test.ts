import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { type RunResult, Sandbox } from '../harness/sandbox.ts';
import { type Checkout, copyCheckout, root } from './support/copy-checkout.ts';
import { serveRuntimes, thisPlatform } from './support/serve-runtimes.ts';

interface Job {
  permissions: object;
  steps: { name?: string; uses?: string; run?: string }[];
}

const { name, version } = manifest;
const tag = `v${version}`;
const repository = 'registry.invalid/some-owner/fed';
const image = `${repository}:${version}`;
const charts = ['kubectl-fed-hub', 'kubectl-fed-member'];
const workflow: { permissions: object; jobs: Record<'build' | 'publish', Job> } = parse(
  readFileSync(join(root, '.github/workflows/release.yaml'), 'utf8'),
);
const { build, publish } = workflow.jobs;

let sandbox: Sandbox;
let checkout: Checkout;
beforeAll(async () => {
  sandbox = new Sandbox();
  checkout = await copyCheckout(sandbox);
  await serveRuntimes(sandbox);
});
afterAll(() => sandbox?.stop());

const standIn = (path: string, script: string) =>
  chmodSync(sandbox.write(path, `#!/bin/sh\n${script}\n`), 0o700);

/** Runs the step whose name starts so, as a runner does. */
function runStep({ steps }: Job, start: string, env: NodeJS.ProcessEnv = {}, cwd = checkout.dir) {
  const runner = {
    STEP: sandbox.write('step.sh', steps.find((step) => step.name?.startsWith(start))!.run!),
    GITHUB_ACTOR: 'alice',
    GITHUB_OUTPUT: sandbox.path('output'),
    GITHUB_REF_NAME: tag,
    GITHUB_REPOSITORY: 'Some-Owner/Fed',
    GITHUB_SERVER_URL: 'https://git.invalid',
    REGISTRY: 'registry.invalid',
  };
  return checkout.attempt('bash -eo pipefail "$STEP"', { cwd, env: { ...runner, ...env } });
}

test('actionlint finds no fault in the workflow, nor shellcheck in its steps or the launcher', async () => {
  // actionlint passes over the steps if it finds no shellcheck.
  expect(await checkout.attempt('shellcheck .ci/release/launcher.sh; actionlint')).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });
});

test('only the job that has no checkout can write, and each action is pinned to a commit', () => {
  expect([workflow, build, publish].map(({ permissions }) => permissions)).toEqual([
    {},
    { contents: 'read' },
    { contents: 'write', packages: 'write' },
  ]);
  const actionsOf = ({ steps }: Job) => steps.flatMap(({ uses }) => uses ?? []);
  expect(actionsOf(publish)).toEqual([expect.stringMatching(/^actions\/download-artifact@/)]);
  for (const action of [build, publish].flatMap(actionsOf)) expect(action).toMatch(/@[a-f\d]{40}$/);
});

test.each([
  [{ GITHUB_REF_NAME: 'v0.0.1' }, 'does not match version'],
  [{ REGISTRY: '' }, 'set the repository variable REGISTRY'],
])('the build stops in one line with %j', async (env, cause) => {
  expect(await runStep(build, 'Check the tag', env)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(`^error: .*${cause}.*\n$`),
  });
});

describe('a tagged release, with a stand-in for docker', () => {
  let built: RunResult;
  const released = (file = '') => join(checkout.dir, 'release', file);
  beforeAll(async () => {
    standIn('bin/docker', `[ "$1" = info ] || echo "$@" > release/${name}-${version}-image.tar`);
    built = await runStep(build, 'Check the tag');
  });

  test('takes its image and its URLs from the repository', () => {
    expect(built).toMatchObject({ code: 0 });
    expect(readFileSync(sandbox.path('output'), 'utf8')).toBe(`image=${repository}\n`);
    expect(parse(readFileSync(released('fed.yaml'), 'utf8')).spec.platforms[0].uri).toBe(
      `https://git.invalid/Some-Owner/Fed/releases/download/${tag}/${name}-${version}-darwin-amd64.tar.gz`,
    );
  });

  test.each([
    [`${name}-${version}-${thisPlatform}.tar.gz`, `${name}/bin/kubectl-fed`],
    [`${name}-${version}.tgz`, 'package/dist/kubectl-fed.js'],
  ])('the plugin of %s installs that image, unless the user chooses', async (archive, executable) => {
    await checkout.run(`tar -xzf release/${archive} -C "$HOME"`);
    const init = (flags = '') => checkout.run(`"$HOME"/${executable} init --dry-run --offline ${flags}`);
    expect(await init()).toBe(await init(`--image ${image}`));
    expect(await init('--image mine:1')).not.toContain(repository);
    expect(await init('--external-hub hub.invalid:443')).not.toContain(repository);
  });

  test('the step that tries the plugin passes', async () => {
    expect(await runStep(build, 'Run the plugin', { RUNNER_TEMP: sandbox.dir })).toMatchObject({ code: 0 });
  });

  test("the checkout's own build is left with no default", async () => {
    const { stderr } = await checkout.attempt('dist/kubectl-fed.js init --dry-run --offline');
    expect(stderr).toContain('init needs --image');
  });

  test.each(charts)('the chart %s has the version, and runs that image', async (chart) => {
    const file = released(`${chart}-${version}.tgz`);
    expect(parse(await checkout.run(`helm show chart ${file}`))).toMatchObject({
      version,
      appVersion: version,
    });
    expect(parse(await checkout.run(`helm show values ${file}`))).toMatchObject({ image });
  });

  /** Stand-ins record their calls. `releases` are the tags that have one, and the call that starts with `failing` fails. */
  async function runPublish({ releases = 'v0.0.1', failing = 'none', VISIBILITY = 'public' } = {}) {
    const log = sandbox.write('calls', '');
    for (const program of ['gh', 'helm', 'skopeo']) {
      const record = `echo "${program} $*" >> '${log}'; [ "$1" != api ] || echo ${releases}`;
      standIn(`publishers/${program}`, `${record}; [ "${program} $1" != '${failing}' ]`);
    }
    const PATH = `${sandbox.path('publishers')}:${sandbox.env.PATH}`;
    const env = { PATH, VISIBILITY, IMAGE: repository, GH_REPO: 'Some-Owner/Fed', GH_TOKEN: 'the-token' };
    const result = await runStep(publish, 'Publish', env, released());
    return { ...result, calls: readFileSync(log, 'utf8') };
  }

  test('the image and the charts are published, and then every file', async () => {
    const { code, calls } = await runPublish();
    expect(code).toBe(0);
    const writes = calls.match(/^(skopeo copy|helm push|gh release).*/gm)!;
    expect(writes).toEqual([
      `skopeo copy --all oci-archive:${name}-${version}-image.tar docker://${image}`,
      ...charts.map((chart) => `helm push ${chart}-${version}.tgz oci://${repository}/charts`),
      expect.stringContaining(`gh release create ${tag} `),
    ]);
    expect(writes.at(-1)!.split(' ')).toEqual(
      expect.arrayContaining(readdirSync(released()).map((file) => `./${file}`)),
    );
    expect(calls).not.toContain('the-token');
  });

  test.each([
    ['the tag has a release', { releases: tag }, 'skopeo copy'],
    ['the releases cannot be listed', { failing: 'gh api' }, 'skopeo copy'],
    ['the image cannot be pushed', { failing: 'skopeo copy' }, 'helm push'],
    ['a chart cannot be pushed', { failing: 'helm push' }, 'gh release'],
    ['the image of a public repository needs a login', { failing: 'skopeo inspect' }, 'gh release'],
  ])('publishing stops if %s', async (_, fault, call) => {
    expect(await runPublish(fault)).toMatchObject({ code: 1, calls: expect.not.stringContaining(call) });
  });

  test('the image of a private repository may need a login', async () => {
    expect(await runPublish({ failing: 'skopeo inspect', VISIBILITY: 'private' })).toMatchObject({ code: 0 });
  });
});
