/** `npm run test:pods`: runs the product's image under real kubelets, in a lab of virtual machines or in a given cluster. */
import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { findBinaries } from '../harness/find-binaries.ts';
import { Sandbox } from '../harness/sandbox.ts';
import { buildImages } from './build-images.ts';
import { openCluster } from './open-cluster.ts';
import { kubernetesVersion, unpacked } from './programs.ts';
import { commandOf, fileHere, runAttached } from './run-attached.ts';

const usage = 'usage: npm run test:pods -- [--nodes 1|2 | --context NAME --image IMAGE]';

async function checkCluster(sandbox: Sandbox, context: string, image: string): Promise<number> {
  const [installed] = await openCluster(sandbox, context).findInstalled();
  if (installed)
    throw new Error(
      `context "${context}" already has ${installed}, and the checks end with "uninstall --purge"; use a cluster without kubectl-fed`,
    );
  const vitest = fileHere('../../node_modules/vitest/vitest.mjs');
  const env = { ...process.env, PODS_CONTEXT: context, PODS_IMAGE: image };
  return runAttached(sandbox, [process.execPath, vitest, 'run', `--root=${fileHere('.')}`], env);
}

async function checkLab(sandbox: Sandbox, nodes: string): Promise<number> {
  if (process.platform !== 'linux' || process.arch !== 'x64' || process.getuid?.() !== 0)
    throw new Error(
      'the lab needs root on Linux on amd64; to use a cluster of yours, give --context and --image',
    );
  if (!existsSync(unpacked.node))
    throw new Error("the lab's programs are missing; run test/pods/install-programs.sh");
  // The lab has no network to fetch them with.
  await findBinaries({ version: kubernetesVersion });
  sandbox.env.PATH += ':/usr/sbin:/sbin';
  console.log('Building the image.');
  const imagesDir = await buildImages(sandbox);
  console.log('Starting the cluster.');
  // When the first process of a PID namespace ends, the kernel ends all the others.
  const namespaces = ['--net', '--pid', '--mount-proc', '--kill-child'];
  const { HOME, XDG_CACHE_HOME } = process.env;
  const lab = [...commandOf('lab.ts'), sandbox.dir, imagesDir, nodes];
  return runAttached(sandbox, ['unshare', ...namespaces, ...lab], { HOME, XDG_CACHE_HOME });
}

function check(sandbox: Sandbox): Promise<number> {
  const text = { type: 'string' } as const;
  const { context, image, nodes } = parseArgs({
    options: { context: text, image: text, nodes: text },
  }).values;
  if (context && image && nodes === undefined) return checkCluster(sandbox, context, image);
  if (context === undefined && image === undefined && ['1', '2', undefined].includes(nodes))
    return checkLab(sandbox, nodes ?? '1');
  throw new Error(usage);
}

const sandbox = new Sandbox();
try {
  process.exitCode = await check(sandbox);
} catch (error) {
  if (!sandbox.signal.aborted) console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  await sandbox.stop();
}
