import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import manifest from '../../package.json' with { type: 'json' };
import type { Sandbox } from './sandbox.ts';

/**
 * Puts the built executables on the sandbox's PATH, as installing the package would. `installed` gives the paths
 * of others, to take their place for every later start.
 */
export function linkProduct(sandbox: Sandbox, installed: Record<string, string> = {}): void {
  for (const [name, file] of Object.entries(manifest.bin)) {
    const path = installed[name] ?? fileURLToPath(new URL(`../../${file}`, import.meta.url));
    if (!existsSync(path)) throw new Error(`${path} is missing; run \`npm run build\``);
    rmSync(join(sandbox.bin, name), { force: true });
    sandbox.link(name, path);
  }
}
