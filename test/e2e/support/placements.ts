import { apiVersion } from '../../../shared/api/names.ts';
import type { Api } from '../../harness/create-api.ts';
import { placementPath } from '../../harness/paths.ts';

export const appsPath = (namespace: string, resource = 'deployments') =>
  `/apis/apps/v1/namespaces/${namespace}/${resource}`;

export const workload = (
  replicas: number,
  { name = 'web', kind = 'Deployment', ...spec }: Record<string, unknown> = {},
) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name },
  spec: {
    replicas,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { containers: [{ name: 'main', image: 'web:1' }] },
    },
    ...spec,
  },
});

export const jobsPath = (namespace: string) => `/apis/batch/v1/namespaces/${namespace}/jobs`;

export const job = (name: string, { image = 'job:1', ...spec }: Record<string, unknown> = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: {
    backoffLimit: 0,
    template: { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image }] } },
    ...spec,
  },
});

export const createPlacement = (api: Api, namespace: string, name: string, spec: object) =>
  api.post(placementPath(namespace), { apiVersion, kind: 'Placement', metadata: { name }, spec });

/** Does the work of a member's controllers and kubelets for one Deployment or StatefulSet. */
export async function markReady(api: Api, path: string, { metadata, spec: { replicas }, status }) {
  if (status.observedGeneration === metadata.generation) return;
  await api.request('PATCH', `${path}/${metadata.name}/status`, {
    status: {
      observedGeneration: metadata.generation,
      replicas,
      readyReplicas: replicas,
      updatedReplicas: replicas,
      availableReplicas: replicas,
    },
  });
}
