import { join } from 'node:path';
import { build } from 'esbuild';

const standIns = join(import.meta.dirname, 'stand-ins.ts');
const replaced = /\/(logger|metrics-server|kubeconfig\/context|x509)\.ts$/;

/**
 * Bundles the simulation with the product's source, and returns the program's path. In one file no `import()` waits for
 * the disk, which would make the order of events depend on real time.
 */
export async function buildSimulation() {
  const outfile = join(import.meta.dirname, '../../node_modules/.cache/sim/simulate.mjs');
  await build({
    entryPoints: [join(import.meta.dirname, 'simulate.ts')],
    outfile,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    logLevel: 'warning',
    plugins: [
      {
        name: 'stand-ins',
        setup: (bundler) =>
          bundler.onResolve({ filter: replaced }, ({ importer }) =>
            importer === standIns ? undefined : { path: standIns },
          ),
      },
    ],
  });
  return outfile;
}
