import { expect, test } from 'vitest';
import { compileSearch } from '../../../../shared/kube/search.ts';

const digest = `sha256:${'0db1'.repeat(16)}`;
const pod = {
  metadata: { name: 'web-1', labels: { team: 'Payments' }, annotations: { image: 'hidden' } },
  spec: {
    initContainers: [{ image: `setup@${digest}` }],
    containers: [{ image: 'nginx:1.25', env: [{ name: 'PASSWORD', value: 'hidden' }] }],
  },
  status: {
    hostIP: '192.0.2.1',
    hostIPs: [{ ip: '192.0.2.1' }],
    podIP: '10.0.0.12',
    podIPs: [{ ip: '10.0.0.12' }, { ip: 'fd00::c' }],
    containerStatuses: [{ image: 'nginx:1.25', imageID: 'nginx@sha256:abcdef0123456789' }],
  },
};
const service = {
  spec: { clusterIP: '10.96.0.1', externalIPs: ['198.51.100.7'] },
  status: { loadBalancer: { ingress: [{ ip: '203.0.113.9' }] } },
};
const node = { status: { addresses: [{ address: '192.0.2.1' }, { address: 'host-192' }] } };
const cronJob = {
  spec: { jobTemplate: { spec: { template: { spec: { containers: [{ image: 'dump:2' }] } } } } },
};

test.each<[string, object, string[]]>([
  ['WEB', pod, ['name web-1']],
  ['team=pay', pod, ['label team=Payments']],
  ['nginx', pod, ['image nginx:1.25']],
  ['abcdef012345', pod, ['image nginx@sha256:abcdef0123456789']],
  ['db', pod, []],
  ['hidden', pod, []],
  ['.*', pod, []],
  ['10.0.0.1', pod, []],
  ['10.0.0.', pod, ['ip 10.0.0.12']],
  ['FD00::C', pod, ['ip fd00::c']],
  ['fd00:0:0:0:0:0:0:000c', pod, ['ip fd00::c']],
  ['::ffff:10.0.0.12', pod, ['ip 10.0.0.12']],
  ['fe80::1%eth0', pod, []],
  ['192.0.2.1', pod, []],
  ['192', node, ['ip 192.0.2.1']],
  ['10.96.0.1', service, ['ip 10.96.0.1']],
  ['198.51.100.7', service, ['ip 198.51.100.7']],
  ['203.0.113.9', service, ['ip 203.0.113.9']],
  ['dump', cronJob, ['image dump:2']],
])('%s finds in object %# %j', (text, object, expected) => {
  expect(compileSearch(text)(object).map(({ field, value }) => `${field} ${value}`)).toEqual(expected);
});

test('an object of any depth is searched without overflowing the stack', () => {
  let spec = {};
  for (let depth = 0; depth < 100_000; depth++) spec = { spec };
  expect(compileSearch('deep')({ metadata: { name: 'deep' }, spec })).toHaveLength(1);
});
