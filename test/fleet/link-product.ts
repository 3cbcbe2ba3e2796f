import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import manifest from '../../package.json' with { type: 'json' };
import type { Sandbox } from './sandbox.ts';

/** Puts the built executables on the sandbox's PATH, as installing the package would. */
export function linkProduct(sandbox: Sandbox): void {
  for (const [name, file] of Object.entries(manifest.bin)) {
    const path = fileURLToPath(new URL(`../../${file}`, import.meta.url));
    if (!existsSync(path)) throw new Error(`${file} is missing; run \`npm run build\``);
    sandbox.link(name, path);
  }
}
