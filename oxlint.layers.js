/** The linter's second configuration, which keeps the source in layers. It covers type-only imports and `import()` too. */
import { readdirSync } from 'node:fs';
import { join, posix } from 'node:path';

// What each folder holds, from its lowest layer up. A layer may import only earlier ones, so the folders of one layer
// cannot import each other. `*/` stands for the folders that are not named, and `*.ts` for the files that are not named.
const layers = {
  '': ['shared/', 'agent/ plugin/', 'test/'],
  'shared/': ['base/', 'kube/', 'api/', 'member/', 'fleet/', 'tunnel/', 'diagnose/', 'placement/'],
  'shared/kube/': ['*.ts', 'kubeconfig/'],
  'agent/': ['hub/ member/', 'main.ts'],
  'agent/hub/': [
    'config/',
    'peers/',
    'links/',
    'health/',
    'clusters/',
    'store/',
    'cache/',
    'diagnose/',
    'controllers/',
    'apiserver/',
    'main.ts',
  ],
  'agent/hub/cache/': [
    'cached-list.ts field-selector.ts recent-managers.ts relative-times.ts row-store.ts',
    'history/',
    '*.ts',
  ],
  'agent/hub/apiserver/': ['auth/', 'query/', 'proxy/', 'merged/', 'read-only/', 'index.ts'],
  'agent/member/': ['local/', 'election/', 'connection/', 'diagnose/', 'serve/', 'main.ts'],
  'plugin/': ['cli/', 'client/', 'output/', 'commands/', 'main.ts complete.ts'],
  'plugin/client/': ['fleet/', 'hub/ direct/', '*.ts'],
  'plugin/output/': ['jsonpath/', '*.ts', 'where/'],
  'plugin/commands/': ['*/', 'index.ts'],
};

/** In any other folder the files may import the subfolders, which are independent of each other. */
const defaultLayers = ['*/', '*.ts'];

/** The folders in these are imported only through their `index.ts`. */
const withEntryModules = ['agent/hub/'];

const isFolder = (name) => name.endsWith('/');

function layerOf(folder, name) {
  const order = (layers[folder] ?? defaultLayers).map((layer) => layer.split(' '));
  for (const wanted of [name, isFolder(name) ? '*/' : '*.ts']) {
    const layer = order.findIndex((names) => names.includes(wanted));
    if (layer >= 0) return layer;
  }
  throw new Error(`${folder}${name} is in no layer: move it, or add it to oxlint.layers.js`);
}

function namesIn(folder) {
  if (folder === '') return layers[''].join(' ').split(' ');
  return readdirSync(join(import.meta.dirname, folder), { withFileTypes: true })
    .filter((entry) => entry.isDirectory() || entry.name.endsWith('.ts'))
    .map((entry) => entry.name + (entry.isDirectory() ? '/' : ''));
}

/** What `name` may not import among its neighbours in the folder. */
function bansOf(folder, name, neighbours) {
  const own = layerOf(folder, name);
  return neighbours.flatMap((other) => {
    const layer = layerOf(folder, other);
    // Among the files of one layer, import/no-cycle keeps the order.
    if (other === name || (layer === own && !isFolder(name) && !isFolder(other))) return [];
    const path = folder + other;
    if (layer >= own)
      return [{ path, message: `${folder}${name} may not import ${path}; see oxlint.layers.js.` }];
    if (!withEntryModules.includes(folder) || !isFolder(other)) return [];
    return [{ path, except: 'index.ts', message: `Import ${path} through its index.ts.` }];
  });
}

/** The rule matches the text of an import, so a ban is written as the path from the importing folder. */
function toPattern(folder, { path, except, message }) {
  const text = posix.relative(`/${folder}`, `/${path}`).replace(/^(?!\.\.)/, './');
  return {
    group: isFolder(path) ? [`${text}/**`, ...(except ? [`!${text}/${except}`] : [])] : [text],
    message,
  };
}

/** One override for each source file, with the bans of every folder on the way to it. */
function overridesIn(folder, outerBans) {
  const names = namesIn(folder);
  return names.flatMap((name) => {
    if (folder + name === 'test/') return [];
    const bans = [...outerBans, ...bansOf(folder, name, names)];
    if (isFolder(name)) return overridesIn(folder + name, bans);
    const patterns = bans.map((ban) => toPattern(folder, ban));
    return [{ files: [folder + name], rules: { 'no-restricted-imports': ['error', { patterns }] } }];
  });
}

export default {
  plugins: ['import', 'typescript'],
  categories: { correctness: 'off' },
  rules: {
    'import/no-cycle': ['error', { ignoreTypes: false }],
    // No other rule sees a type that is written as `import('./file.ts').Name`.
    'typescript/consistent-type-imports': 'error',
  },
  overrides: overridesIn('', []),
};
