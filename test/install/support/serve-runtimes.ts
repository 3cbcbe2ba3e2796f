import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname } from 'node:path';
import { outputOf, type Sandbox } from '../../harness/sandbox.ts';

export const thisPlatform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;

/**
 * Serves runtimes on loopback, laid out as on the download site of Node.js. Each is a script that starts the Node.js
 * of this process. With `real`, that of this platform is a copy of the executable, which takes seconds to pack.
 */
export async function serveRuntimes(sandbox: Sandbox, { real = false } = {}) {
  /** By name, for a test to change. */
  const files = new Map<string, Buffer | string>();
  let sums = '';
  for (const target of ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64']) {
    const name = `node-v24.1.0-${target}`;
    const license = sandbox.write(`runtimes/${name}/LICENSE`, `The license of ${target}\n`);
    const script = `#!/bin/sh\n# ${target}\nexec '${process.execPath}' "$@"\n`;
    const node = sandbox.write(`runtimes/${name}/bin/node`, script);
    chmodSync(node, 0o755);
    if (real && target === `${process.platform}-${process.arch}`) {
      cpSync(process.execPath, node);
      // The builds of conda and Homebrew do not run away from their libraries.
      if ((await sandbox.run(node, ['--version'])).code !== 0) {
        chmodSync(sandbox.write(`runtimes/${name}/bin/node`, script), 0o755);
      }
    }
    const pack = `cd "$0/.."; tar -cf - ${name} | gzip -1 > ${name}.tar.gz`;
    outputOf(await sandbox.run('sh', ['-ec', pack, dirname(license)]), pack);
    const bytes = readFileSync(`${dirname(license)}.tar.gz`);
    files.set(`${name}.tar.gz`, bytes);
    sums += `${'0'.repeat(64)}  ${name}.tar.xz\n`;
    sums += `${createHash('sha256').update(bytes).digest('hex')}  ${name}.tar.gz\n`;
  }
  files.set('SHASUMS256.txt', sums);

  const server = createServer(({ url = '' }, response) => {
    const file = files.get(url.replace('/dist/latest-v24.x/', ''));
    response.writeHead(file === undefined ? 404 : 200).end(file);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  sandbox.defer(() => server.close());
  // Every later process of the sandbox gets it, so that none asks the official site.
  sandbox.env.NODEJS_ORG_MIRROR = `http://127.0.0.1:${(server.address() as AddressInfo).port}/dist`;
  return files;
}
