/** Manifests, clusters and Placements for the tests of scheduling and planning. */
export const workload = (replicas, kind = 'Deployment') => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name: 'web' },
  spec: { replicas },
});
export const cluster = (name, rest = {}) => ({
  name,
  uid: name,
  editNamespaces: ['shop'],
  state: 'Ready',
  ...rest,
});
export const bindingOf = (counts, kind = 'Deployment') =>
  Object.entries(counts).map(([name, replicas]) => ({
    name,
    uid: name,
    replicas,
    workloads: { [`${kind}/web`]: replicas },
  }));
export const countsOf = (binding) =>
  Object.fromEntries(binding.map(({ name, replicas }) => [name, replicas]));
export const divided = { replicas: { mode: 'Divided' } };

export const policy = { id: 'now', enforcedAtMs: Date.parse('2026-01-02') };
export const placementOf = (spec, status?, metadata = {}) => ({
  metadata: { name: 'web', namespace: 'shop', generation: 2, creationTimestamp: '2026-01-03', ...metadata },
  spec,
  status,
});
