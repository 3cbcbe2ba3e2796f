import { expect, test } from 'vitest';
import { dropAllocated } from '../../../../shared/placement/drop-allocated.ts';

const objectOf = (kind: string, rest: object, metadata: object = {}) => ({
  apiVersion: kind === 'Job' ? 'batch/v1' : 'v1',
  kind,
  metadata: { name: 'a', ...metadata },
  ...rest,
});
const saved = { uid: 'u', resourceVersion: '7' };
const appliedAs = (spec: object) => ({
  ...saved,
  annotations: { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ spec }) },
});
const addresses = { clusterIP: '10.0.0.1', clusterIPs: ['10.0.0.1'], ipFamilies: ['IPv4'] };
const service = { ...addresses, healthCheckNodePort: 30001, ports: [{ port: 80, nodePort: 30080 }] };
const mounts = [{ name: 'data' }, { name: 'kube-api-access-x7k2p' }];
const pod = { nodeName: 'n', priority: 0, volumes: mounts, containers: [{ volumeMounts: mounts }] };
const runLabels = { 'batch.kubernetes.io/controller-uid': 'u', 'job-name': 'a' };
const job = {
  selector: { matchLabels: runLabels },
  template: { metadata: { labels: { ...runLabels, b: 'c' } } },
};
const bound = { 'pv.kubernetes.io/bind-completed': 'yes' };

test.each([
  ['Service', { spec: service }, saved, { spec: { ports: [{ port: 80 }] } }],
  ['Service', { spec: { clusterIP: 'None', ipFamilies: ['IPv4'] } }, saved, { spec: { clusterIP: 'None' } }],
  [
    'Service',
    { spec: service },
    appliedAs({ clusterIP: '10.0.0.1', ports: service.ports }),
    { spec: { ports: service.ports } },
  ],
  [
    'Service',
    { spec: addresses },
    { managedFields: [{ fieldsV1: { 'f:spec': { 'f:ipFamilies': {} } } }] },
    { spec: { ipFamilies: ['IPv4'] } },
  ],
  ['Job', { spec: job }, { labels: runLabels }, { spec: { template: { metadata: { labels: { b: 'c' } } } } }],
  [
    'PersistentVolumeClaim',
    { spec: { volumeName: 'v', storageClassName: 's' } },
    { ...saved, finalizers: ['f'], annotations: { ...bound, 'pv.kubernetes.io/bound-by-controller': 'yes' } },
    { spec: { storageClassName: 's' } },
  ],
  [
    'PersistentVolumeClaim',
    { spec: { volumeName: 'v' } },
    { ...saved, annotations: bound },
    { spec: { volumeName: 'v' } },
  ],
  [
    'PersistentVolumeClaim',
    { spec: { volumeName: 'v', storageClassName: 's' } },
    appliedAs({}),
    { spec: {} },
  ],
  [
    'Pod',
    { spec: pod },
    { ...saved, labels: { 'pod-template-hash': 'h' } },
    { spec: { volumes: [mounts[0]], containers: [{ volumeMounts: [mounts[0]] }] } },
  ],
  [
    'ServiceAccount',
    { secrets: [{ name: 'a-token-x7k2p' }, { name: 'b' }] },
    saved,
    { secrets: [{ name: 'b' }] },
  ],
  [
    'ConfigMap',
    { status: {} },
    {
      labels: { 'kubectl-fed.dev/placement-uid': 'u' },
      annotations: { 'kubectl-fed.dev/revision': '1', 'deployment.kubernetes.io/revision': '2' },
    },
    {},
  ],
])('a saved %s loses what its cluster gave it (%#)', (kind, rest, metadata, kept) => {
  expect(dropAllocated(objectOf(kind, rest, metadata))).toEqual(objectOf(kind, kept));
});

test.each([
  ['Service', { spec: service }],
  ['Job', { spec: { ...job, manualSelector: true } }],
  ['PersistentVolumeClaim', { spec: { volumeName: 'v' } }],
  ['Pod', { spec: pod }],
])('a %s that was written by hand stays as it is', (kind, rest) => {
  const metadata = { finalizers: ['f'], annotations: { 'kubectl-fed.dev/ready-when': 'applied' } };
  const generated = objectOf(kind, rest, { ...metadata, creationTimestamp: null });
  expect(dropAllocated(generated)).toEqual(objectOf(kind, rest, metadata));
});
