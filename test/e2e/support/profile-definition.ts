const text = { type: 'string' };
const object = (properties: object, ...required: string[]) => ({ type: 'object', properties, required });

const condition = object(
  {
    type: text,
    status: { ...text, enum: ['True', 'False', 'Unknown'] },
    reason: { ...text, pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$' },
    message: text,
    lastTransitionTime: { ...text, format: 'date-time' },
    observedGeneration: { type: 'integer' },
  },
  'type',
  'status',
  'reason',
  'message',
  'lastTransitionTime',
);
const clusterManager = {
  ...object({ name: text }, 'name'),
  'x-kubernetes-validations': [{ rule: 'self == oldSelf' }],
};
const spec = object({ displayName: text, clusterManager }, 'clusterManager');
const extension = object(
  { name: text, extension: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
  'name',
  'extension',
);
const cluster = object(
  {
    server: text,
    'tls-server-name': text,
    'certificate-authority-data': { ...text, format: 'byte' },
    extensions: { type: 'array', items: extension },
  },
  'server',
);
const status = object({
  accessProviders: { type: 'array', items: object({ name: text, cluster }, 'name') },
  conditions: { type: 'array', items: condition },
  version: object({ kubernetes: text }),
});

/** The part of kubernetes-sigs/cluster-inventory-api's v1alpha1 that the hub writes, with the same constraints. */
export const profileDefinition = {
  metadata: { name: 'clusterprofiles.multicluster.x-k8s.io' },
  spec: {
    group: 'multicluster.x-k8s.io',
    scope: 'Namespaced',
    names: { kind: 'ClusterProfile', plural: 'clusterprofiles' },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: object({ spec, status }, 'spec') },
      },
    ],
  },
};
