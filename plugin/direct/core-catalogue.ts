import type { ApiResource, Catalogue } from '../../shared/member/catalogue.ts';

function core(kind: string, namespaced: boolean, ...shortNames: string[]): ApiResource {
  const singular = kind.toLowerCase();
  const plural = `${singular}s`;
  return { group: '', version: 'v1', plural, singular, kind, namespaced, shortNames, categories: [] };
}

/**
 * Names that mean the same in every cluster, as the core group is frozen and outranks all others. Reading them
 * needs no discovery, which is a round trip, and megabytes where there are many CRDs. Any other name, a
 * category or a 404 makes the engine ask the cluster.
 */
export const coreCatalogue: Catalogue = {
  resources: [
    core('Pod', true, 'po'),
    core('Service', true, 'svc'),
    core('Event', true, 'ev'),
    core('ConfigMap', true, 'cm'),
    core('Secret', true),
    core('ServiceAccount', true, 'sa'),
    core('PersistentVolumeClaim', true, 'pvc'),
    core('PersistentVolume', false, 'pv'),
    core('Node', false, 'no'),
    core('Namespace', false, 'ns'),
  ],
  failedGroups: [],
};
