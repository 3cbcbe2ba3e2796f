import type { Api } from './create-api.ts';

export interface PodOptions {
  count: number;
  /** Created if it is not there. */
  namespace?: string;
  /** The `app` label. Pods are named APP-0, APP-1 and so on, from `first`. */
  app?: string;
  first?: number;
  labels?: Record<string, string>;
  image?: string;
  /** There is no kubelet, so the status is written for it. `Pending` saves that second request. */
  status?: 'Running' | 'CrashLoopBackOff' | 'Pending';
}

const parallelRequests = 16;

/** Creates pods of about 3 kB, nearly half of it managedFields, and returns their names. */
export async function createPods(api: Api, options: PodOptions): Promise<string[]> {
  const { count, namespace = 'default', app = 'web', first = 0, labels, status = 'Running' } = options;
  const { image = `registry.example/${app}:1.4.2` } = options;
  const created = await api.request('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  if (created.status !== 201 && created.status !== 409) throw new Error(created.body.message);

  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const names = Array.from({ length: count }, (_, index) => `${app}-${first + index}`);
  const queue = names.entries();
  const work = async () => {
    for (const [index, name] of queue) {
      const metadata = { name, labels: { app, ...labels } };
      await api.post(pods, { metadata, spec: podSpec(app, image, first + index) });
      if (status === 'Pending') continue;
      await api.patch(`${pods}/${name}/status?fieldManager=kubelet`, {
        status: podStatus(app, image, first + index, status === 'Running'),
      });
    }
  };
  await Promise.all(Array.from({ length: parallelRequests }, work));
  return names;
}

function podSpec(name: string, image: string, index: number): object {
  return {
    nodeName: `node-${index % 20}`,
    // No kubelet will confirm that it stopped, so only this lets a deleted pod go.
    terminationGracePeriodSeconds: 0,
    containers: [
      {
        name,
        image,
        ports: [{ name: 'http', containerPort: 8080 }],
        env: [{ name: 'LOG_LEVEL', value: 'info' }],
        resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
        readinessProbe: { httpGet: { path: '/healthz', port: 'http' } },
      },
    ],
  };
}

function podStatus(name: string, image: string, index: number, ready: boolean): object {
  const now = new Date().toISOString();
  const state = ready ? { running: { startedAt: now } } : { waiting: { reason: 'CrashLoopBackOff' } };
  return {
    phase: 'Running',
    podIP: `10.244.${(index >> 8) % 256}.${index % 256}`,
    startTime: now,
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: now }],
    containerStatuses: [{ name, image, imageID: '', ready, restartCount: ready ? 0 : 7, state }],
  };
}
