import manifest from '../../package.json' with { type: 'json' };

/** npm packs everything into this folder, and krew keeps it. */
const folder = 'package';
const tag = `v${manifest.version}`;

const description = `Reads many clusters at once, and always says which were stale or missing.
An agent in each cluster dials out to a hub, so none needs an inbound port.
With --contexts it reads the clusters of your kubeconfig, with no hub.
`;

// krew links one executable for each plugin.
const caveats = `This plugin needs Node.js ${manifest.engines.node} on your PATH.
For shell completion, run this now and after each upgrade:
  cd "\${KREW_ROOT:-$HOME/.krew}/bin"
  ln -sf ../store/fed/${tag}/${folder}/${manifest.bin['kubectl_complete-fed']} \\
    kubectl_complete-fed
`;

/** One archive serves every platform. Windows is left out, as krew would link the script as an .exe. */
export function krewManifest(archive: { uri: string; sha256: string }) {
  const bin = `${folder}/${manifest.bin['kubectl-fed']}`;
  const platforms = ['darwin', 'linux'].flatMap((os) =>
    ['amd64', 'arm64'].map((arch) => ({ selector: { matchLabels: { os, arch } }, ...archive, bin })),
  );
  return {
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'fed' },
    spec: {
      version: tag,
      shortDescription: 'Read a fleet of clusters, and see which are missing',
      description,
      caveats,
      platforms,
    },
  };
}
