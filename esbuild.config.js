import { rm } from 'node:fs/promises';
import { build } from 'esbuild';

// Built apart, so that no chunk of the plugin holds agent or hub code.
const programs = {
  plugin: { 'kubectl-fed': 'plugin/main.ts', 'kubectl_complete-fed': 'plugin/complete.ts' },
  agent: { 'fed-agent': 'agent/main.ts' },
};

await rm('dist', { recursive: true, force: true });
for (const [name, entryPoints] of Object.entries(programs)) {
  await build({
    entryPoints,
    outdir: 'dist',
    chunkNames: `${name}/[name]-[hash]`,
    bundle: true,
    // Each command loads only the chunks that it imports.
    splitting: true,
    minifyWhitespace: true,
    minifySyntax: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    loader: { '.yaml': 'text' },
    // The bundled CommonJS packages call require().
    banner: {
      js: "import { createRequire as createBundleRequire } from 'node:module'; const require = createBundleRequire(import.meta.url);",
    },
    logLevel: 'warning',
  });
}
