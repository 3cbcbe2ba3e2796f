import { rm } from 'node:fs/promises';
import { build } from 'esbuild';
import { listLicenses } from './esbuild.licenses.js';

// Built apart, so that no chunk of the plugin holds agent or hub code.
const programs = {
  plugin: { 'kubectl-fed': 'plugin/main.ts', 'kubectl_complete-fed': 'plugin/complete.ts' },
  agent: { 'fed-agent': 'agent/main.ts' },
};

/** Takes the place of a package, for the files whose paths match `importer`. */
function replace(name, importer, contents) {
  return {
    name,
    setup({ onResolve, onLoad }) {
      onResolve({ filter: new RegExp(`^${name}$`) }, (found) =>
        importer.test(found.importer) ? { path: name, namespace: name } : undefined,
      );
      onLoad({ filter: /./, namespace: name }, () => ({ contents, resolveDir: import.meta.dirname }));
    },
  };
}

const plugins = [
  // client-node's informer gets our transport and no selectors. Its own transport makes Node.js 24 warn of punycode,
  // and its serializer would load every model into the agent on each node.
  replace('./watch.js', /client-node.dist.informer/, 'export const Watch = undefined;'),
  replace('./serializer.js', /client-node.dist.cache/, 'export const ObjectSerializer = undefined;'),
  // Each of the rest saves 30 to 60 ms at every start.
  // Help is ASCII, and the real one loads the Unicode segmenter.
  replace('string-width', /node_modules/, 'export default (text) => text.length;'),
  // Its index also loads fetch, caches and mocks.
  replace(
    'undici',
    /./,
    `import api from 'undici/lib/api/index.js';
     import Dispatcher from 'undici/lib/dispatcher/dispatcher.js';
     Object.assign(Dispatcher.prototype, api);
     export { default as buildConnector } from 'undici/lib/core/connect.js';
     export { default as Pool } from 'undici/lib/dispatcher/pool.js';
     export { default as ProxyAgent } from 'undici/lib/dispatcher/proxy-agent.js';`,
  ),
];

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
    // The default image of `init`, which the release script sets for a tagged release.
    define: {
      'process.env.KUBECTL_FED_RELEASE_IMAGE': JSON.stringify(process.env.KUBECTL_FED_RELEASE_IMAGE ?? ''),
    },
    loader: { '.yaml': 'text' },
    // The bundled CommonJS packages call require().
    banner: {
      js: "import { createRequire as createBundleRequire } from 'node:module'; const require = createBundleRequire(import.meta.url);",
    },
    plugins: [...plugins, listLicenses(`dist/${name}/LICENSES.txt`)],
    logLevel: 'warning',
  });
}
