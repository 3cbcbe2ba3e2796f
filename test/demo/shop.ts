/** What runs in the demo's members: a shop with one healthy Deployment that has drifted, and a few real problems. */
import type { Member } from '../harness/create-member.ts';

const namespace = 'shop';

interface App {
  image: string;
  replicas?: number;
  memory?: string;
  env?: Record<string, string>;
}

/** The words in an image's tag decide how its pods fare; see `play-node.ts`. */
const web = { image: 'web:1.5', replicas: 2, env: { LOG_LEVEL: 'info' } };
const apps: Record<string, Record<string, App>> = {
  'eu-1': { web, search: { image: 'search:2.0-missing' } },
  'eu-2': {
    web: { ...web, image: 'web:1.4', env: { LOG_LEVEL: 'debug' } },
    reports: { image: 'reports:3.1', memory: '64Gi' },
  },
  'us-1': { web, search: { image: 'search:2.0-missing' }, checkout: { image: 'checkout:4.2-crash' } },
};

export const podCount = Object.values(apps)
  .flatMap((own) => Object.values(own))
  .reduce((sum, { replicas = 1 }) => sum + replicas, 0);

export async function openShop({ name: cluster, api, controllerManager }: Member): Promise<void> {
  await api.post('/api/v1/namespaces', { metadata: { name: namespace } });
  for (const [name, { image, replicas = 1, memory = '128Mi', env = {} }] of Object.entries(apps[cluster]!)) {
    const labels = { app: name };
    const container = {
      name,
      image: `registry.example/${image}`,
      env: Object.entries(env).map(([key, value]) => ({ name: key, value })),
      resources: { requests: { cpu: '100m', memory } },
    };
    const template = {
      metadata: { labels },
      spec: { terminationGracePeriodSeconds: 0, containers: [container] },
    };
    await api.post(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
      metadata: { name, labels },
      spec: { replicas, selector: { matchLabels: labels }, template },
    });
    // The envtest archives have no controllers to make the pods.
    for (let index = 0; !controllerManager && index < replicas; index++) {
      const metadata = { name: `${name}-${index}`, labels };
      await api.post(`/api/v1/namespaces/${namespace}/pods`, { ...template, metadata });
    }
  }
  await api.post(`/api/v1/namespaces/${namespace}/services`, {
    metadata: { name: 'web' },
    spec: { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 8080 }] },
  });
}

/** Commands that have something to show in the shop, each with its exit code. */
export const thingsToTry: [command: string, code: number][] = [
  ['problems --older-than 0', 4],
  ['describe pod -n shop -l app=checkout', 0],
  ['logs deploy/checkout@us-1 -n shop --previous', 0],
  ['events -n shop --types Warning', 0],
  ['diff deploy/web -n shop', 4],
  ['find web:1.4', 0],
  ['top pods -n shop --sort-by memory', 0],
  ['wait pod -n shop -l app=web --for=ready --image registry.example/web:1.5 --min-clusters 2', 0],
  ['clusters -L region', 0],
];
