import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { Sandbox } from '../harness/sandbox.ts';
import { type Checkout, copyCheckout } from './support/copy-checkout.ts';

const archive = `${manifest.name}-${manifest.version}.tgz`;
const image = `${manifest.name}-${manifest.version}-image.tar`;

let sandbox: Sandbox;
let checkout: Checkout;
beforeAll(async () => {
  sandbox = new Sandbox();
  checkout = await copyCheckout(sandbox);
});
afterAll(() => sandbox?.stop());

const release = (args = '--base-url https://downloads.invalid/v1', env?: NodeJS.ProcessEnv) =>
  checkout.attempt(`npm run --silent release -- ${args}`, { env });
const released = (file: string) => join(checkout.dir, 'release', file);
const checkSums = () => checkout.run('cd release; shasum -a 256 -c SHA256SUMS');

test('with no engine, all but the image is built, and it says so', async () => {
  sandbox.write(`checkout/release/${image}`, 'of an earlier run');
  expect(await release()).toEqual({
    code: 0,
    stdout: `release/SHA256SUMS\nrelease/fed.yaml\nrelease/${archive}\n`,
    stderr: expect.stringContaining('warning: the image was not built'),
  });
  expect(await checkSums()).toBe(`fed.yaml: OK\n${archive}: OK\n`);

  const [sha256] = (await checkout.run(`shasum -a 256 release/${archive}`)).split(' ');
  const uri = `https://downloads.invalid/v1/${archive}`;
  expect(parse(readFileSync(released('fed.yaml'), 'utf8')).spec.platforms).toMatchObject(
    ['darwin/amd64', 'darwin/arm64', 'linux/amd64', 'linux/arm64']
      .map((platform) => platform.split('/'))
      .map(([os, arch]) => ({ selector: { matchLabels: { os, arch } }, uri, sha256 })),
  );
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
])('"%s" is refused in one line, and the last release stays', async (args, cause) => {
  const kept = sandbox.write('checkout/release/kept', '');
  const { code, stderr } = await release(args);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toContain(cause);
  expect(existsSync(kept)).toBe(true);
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
