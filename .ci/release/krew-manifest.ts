import manifest from '../../package.json' with { type: 'json' };
import { launcherPath } from './plugin-archives.ts';

const description = `Reads many clusters at once, and always says which were stale or missing.
An agent in each cluster dials out to a hub, so none needs an inbound port.
With --contexts it reads the clusters of your kubeconfig, with no hub.
`;

// krew links one executable for each plugin.
const caveats = `For shell completion, run this once:
  cd "\${KREW_ROOT:-$HOME/.krew}/bin"
  ln -sf kubectl-fed kubectl_complete-fed
`;

export function krewManifest(archives: { os: string; arch: string; uri: string; sha256: string }[]) {
  const platforms = archives.map(({ os, arch, uri, sha256 }) => ({
    selector: { matchLabels: { os, arch } },
    uri,
    sha256,
    bin: launcherPath('kubectl-fed'),
  }));
  return {
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'fed' },
    spec: {
      version: `v${manifest.version}`,
      shortDescription: 'Read a fleet of clusters, and see which are missing',
      description,
      caveats,
      platforms,
    },
  };
}
