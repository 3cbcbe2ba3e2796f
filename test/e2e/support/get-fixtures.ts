import type { Member } from '../../harness/create-member.ts';
import { outputOf } from '../../harness/sandbox.ts';
import { waitFor } from '../../harness/wait-for.ts';

export const hostileNotes = [
  '\u001b[2J\u001b]0;title\u0007',
  'fine\nus-1      forged    row',
  'back\rover\ttab\b\u009b31m',
  '\u202egnp.exe',
  '- !!binary |\n  x: *alias # "\\',
];

/** Objects of the built-in kinds in namespace `shop`. `index` makes each member's differ. */
export async function fillMember({ api, createPods }: Member, index: number): Promise<void> {
  await createPods({ namespace: 'shop', count: 2 + index });
  await createPods({ namespace: 'shop', app: 'db', count: 1, status: 'CrashLoopBackOff' });
  await api.post('/api/v1/nodes', { metadata: { name: `node-${index}` } });
  const [metadata, labels] = [{ name: 'web' }, { app: 'web' }];
  await api.post('/api/v1/namespaces/shop/services', { metadata, spec: { ports: [{ port: 80 }] } });
  await api.post('/apis/apps/v1/namespaces/shop/deployments', {
    metadata,
    spec: {
      replicas: index,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'web', image: `web:1.${index}` }] } },
    },
  });
  await api.post('/apis/batch/v1/namespaces/shop/jobs', {
    metadata: { name: 'backup', labels: { 'example.com/team': 'data' } },
    spec: {
      template: { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'backup:1' }] } },
    },
  });
  const data = {
    on: 'no',
    octal: '0644',
    date: '2024-01-02',
    time: '12:30',
    file: 'a: 1\n  b: <2>\n',
    empty: '',
  };
  await api.post('/api/v1/namespaces/shop/configmaps', { metadata, data });
}

const widgetColumns = [
  { name: 'Size', type: 'integer', jsonPath: '.spec.size' },
  { name: 'Ratio', type: 'number', jsonPath: '.spec.ratio' },
  { name: 'Is On', type: 'boolean', jsonPath: '.spec.enabled' },
  { name: 'Tags', type: 'string', jsonPath: '.spec.tags', priority: 1 },
  { name: 'Note', type: 'string', jsonPath: '.spec.note' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
];

/** As text, since a JavaScript number cannot hold the first size. */
const widgetSpecs = {
  big: '{"size": 9007199254740993, "ratio": 1234567.5, "enabled": true, "tags": ["a", "b"], "note": "plain"}',
  blank: '{}',
  lines: '{"size": 0, "ratio": 0.00001, "enabled": false, "note": "first\\nsecond"}',
  styled: '{"size": -1, "ratio": 0.25, "note": "\\u001b[31mrouge é"}',
};

/** Installs a CRD with these printer columns, and objects of it in namespace `shop`. */
export async function addWidgets(
  { api, kubectl }: Member,
  columns: object[] = widgetColumns,
  { kind = 'Widget', version = 'v1' } = {},
): Promise<void> {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await api.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { plural, kind },
      versions: [{ name: version, served: true, storage: true, schema, additionalPrinterColumns: columns }],
    },
  });
  await waitFor(async () => (await kubectl(['get', plural])).code === 0);
  const stdin = Object.entries(widgetSpecs)
    .map(
      ([name, spec]) =>
        `{"apiVersion": "example.com/${version}", "kind": "${kind}", "metadata": {"name": "${name}"}, "spec": ${spec}}`,
    )
    .join('\n');
  outputOf(
    await kubectl(['create', '-n', 'shop', '--validate=false', '-f', '-'], { stdin }),
    'kubectl create',
  );
}

/** Registers a metrics API that nothing serves. */
export async function breakAggregatedApi({ api }: Member): Promise<void> {
  const [group, version] = ['metrics.k8s.io', 'v1beta1'];
  await api.post('/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: `${version}.${group}` },
    spec: {
      group,
      version,
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { namespace: 'default', name: 'absent' },
    },
  });
  const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
  await waitFor(async () => {
    const { body } = await api.request('GET', '/apis', undefined, { accept });
    return JSON.stringify(body).includes('"freshness":"Stale"');
  });
}
