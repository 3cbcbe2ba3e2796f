import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { findBinaries, type FindOptions } from '../../harness/find-binaries.ts';
import { outputOf, Sandbox } from '../../harness/sandbox.ts';

const three = ['etcd', 'kube-apiserver', 'kubectl'];

// The download honours proxy settings, and these tests must stay on loopback.
vi.stubEnv('no_proxy', '*');

/** A machine with an empty cache and PATH, and a loopback server that holds an envtest archive. */
async function setUp() {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.stop());
  const install = (dir: string, names: string[], script = '') => {
    for (const name of names) chmodSync(sandbox.write(join(dir, name), `#!/bin/sh\n${script}`), 0o755);
    return sandbox.path(dir);
  };
  install('controller-tools/envtest', three);
  const file = sandbox.path('envtest.tar.gz');
  outputOf(await sandbox.run('tar', ['-czf', file, '-C', sandbox.dir, 'controller-tools']), 'tar');
  const bytes = readFileSync(file);

  let downloads = 0;
  const server = createServer((request, response) => {
    if (request.url === '/release') return void response.writeHead(302, { location: '/file' }).end();
    downloads++;
    if (request.url === '/file') response.end(bytes);
    else if (request.url === '/cut') response.write(bytes.subarray(0, 20), () => response.destroy());
    else response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  sandbox.defer(() => server.close());

  const cache = sandbox.path('cache/kubectl-fed');
  const reports: string[] = [];
  const goodSum = createHash('sha512').update(bytes).digest('hex');
  const find = ({
    path = '/release',
    sha512 = goodSum,
    env = {},
    version = undefined as FindOptions['version'],
  } = {}) => {
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`;
    return findBinaries({
      version,
      env: { XDG_CACHE_HOME: dirname(cache), PATH: sandbox.path('path'), ...env },
      archives: { '1.34': { [`${process.platform}-${process.arch}`]: { url, sha512 } } },
      report: (line) => reports.push(line),
    });
  };
  return { sandbox, install, find, cache, reports, downloads: () => downloads };
}

/** Records its arguments and fills the prefix, which is the fifth of them. */
const condaScript = `PATH=/usr/bin:/bin
echo "$@" > "$0.args"
mkdir -p "$5/bin" && cd "$5/bin"
touch ${three.join(' ')} kube-controller-manager && chmod +x *`;

test('KUBEBUILDER_ASSETS wins over PATH', async () => {
  const { install, find } = await setUp();
  install('path', three);
  const assets = install('assets', three);
  expect(await find({ env: { KUBEBUILDER_ASSETS: assets } })).toEqual({
    etcd: join(assets, 'etcd'),
    apiServer: join(assets, 'kube-apiserver'),
    kubectl: join(assets, 'kubectl'),
  });
});

test('an incomplete KUBEBUILDER_ASSETS is an error, not a download', async () => {
  const { install, find, downloads } = await setUp();
  const env = { KUBEBUILDER_ASSETS: install('assets', ['etcd']) };
  await expect(find({ env })).rejects.toThrow(/KUBEBUILDER_ASSETS .* correct or unset it/);
  expect(downloads()).toBe(0);
});

test('PATH is used only when it holds all three binaries', async () => {
  const { install, find, cache } = await setUp();
  const dirs = [install('a', ['kubectl']), install('b', ['etcd', 'kube-apiserver'])];
  expect((await find({ env: { PATH: dirs.join(delimiter) } })).kubectl).toBe(join(dirs[0]!, 'kubectl'));
  expect((await find({ env: { PATH: dirs[0] } })).kubectl).toBe(join(cache, 'kubernetes-1.34/bin/kubectl'));
});

test.for(['micromamba', 'conda'])(
  '%s installs the version asked for, from conda-forge alone',
  async (tool) => {
    const { install, find, cache } = await setUp();
    install('path', three);
    const dir = install('path', [tool], condaScript);
    const { controllerManager } = await find({ version: '1.29' });
    expect(controllerManager).toBe(join(cache, 'kubernetes-1.29/bin/kube-controller-manager'));
    expect(readFileSync(join(dir, `${tool}.args`), 'utf8')).toContain(
      '-c conda-forge --override-channels kubernetes-server=1.29 kubernetes-client=1.29 etcd',
    );
  },
);

test('when conda fails halfway, it says so and the archive is used', async () => {
  const { install, find, reports } = await setUp();
  install('path', ['conda'], `${condaScript}\necho 'no route to the channel' >&2; exit 1`);
  expect((await find()).controllerManager).toBeUndefined();
  expect(reports.join('\n')).toContain('no route to the channel');
});

test('the archive is downloaded once', async () => {
  const { find, downloads } = await setUp();
  expect(await find()).toEqual(await find());
  expect(downloads()).toBe(1);
});

test('runs that install at the same time share one cache and leave nothing else', async () => {
  const { find, cache } = await setUp();
  const [first, ...others] = await Promise.all([find(), find(), find()]);
  expect(others).toEqual([first, first]);
  expect(existsSync(first.apiServer)).toBe(true);
  expect(readdirSync(cache)).toEqual(['kubernetes-1.34']);
});

test.for([
  ['has the wrong checksum', { sha512: '0'.repeat(128) }, 'does not match its checksum'],
  ['is cut short', { path: '/cut' }, 'terminated'],
  ['is not there', { path: '/gone' }, 'answered 404'],
] as const)('an archive that %s installs nothing, and the next run works', async ([, fault, cause]) => {
  const { find, cache, reports } = await setUp();
  await expect(find(fault)).rejects.toThrow('cannot install Kubernetes 1.34');
  expect(reports.join('\n')).toContain(cause);
  expect(readdirSync(cache)).toEqual([]);
  expect(existsSync((await find()).etcd)).toBe(true);
});

test('a version that has no archive asks for conda', async () => {
  const { find } = await setUp();
  await expect(find({ version: '1.29' })).rejects.toThrow('put micromamba or conda on PATH');
});
