import { parse } from 'yaml';
import { expect, test } from 'vitest';
import { longestDrainMs } from '../../../../../agent/hub/peers/replica.ts';
import daemonSetYaml from '../../../../../manifests/member/daemonset.yaml?raw';
import { renderHub } from '../../../../../plugin/commands/setup/hub-manifests.ts';
import { otherPorts } from '../../../../../plugin/commands/setup/hub-network.ts';
import { checkInitFlags, mergeInitSettings } from '../../../../../plugin/commands/setup/hub-settings.ts';
import { isPrivateHost } from '../../../../../plugin/commands/setup/load-balancer.ts';
import { settingsData } from '../../../../../plugin/commands/setup/manifests.ts';
import { parseDuration } from '../../../../../shared/base/duration.ts';
import { parseAddresses } from '../../../../../shared/base/listen.ts';
import { refusal } from '../../../support/refusal.ts';

/** What the ConfigMap holds after one `init` for each set of flags. */
const after = (...runs: object[]) =>
  runs.reduce((stored, flags) => settingsData(mergeInitSettings(stored, checkInitFlags(flags))), {
    image: 'a',
  });
const hubPod = (settings: object = after()) => renderHub(settings).deployment.spec.template.spec;

test('every choice survives a bare init, and can be cleared', () => {
  const flags = {
    apiPort: '10251',
    hostNetwork: true,
    servicePort: '8443',
    serviceAnnotation: ['a.b/c=d,e=f'],
  };
  expect(after(flags, {})).toEqual({
    image: 'a',
    apiPort: '10251',
    hostNetwork: 'true',
    servicePort: '8443',
    serviceAnnotations: '{"a.b/c":"d,e=f"}',
  });
  expect(after(flags, { apiPort: '', hostNetwork: false, servicePort: '', serviceAnnotation: [''] })).toEqual(
    after(),
  );
});

test('an annotation is set or removed by its key, and the others stay', () => {
  const settings = after(
    { serviceAnnotation: ['b=1', 'c=2'] },
    { serviceAnnotation: ['c-', 'a=x\n"y"-', 'd='] },
  );
  expect(renderHub(settings).agentsService.metadata.annotations).toEqual({ a: 'x\n"y"-', b: '1', d: '' });
});

test.each([
  [{ hubUrl: 'https://lb', expose: 'loadbalancer' }, { servicePort: '8443' }, 'https://lb:8443'],
  [
    { hubUrl: 'https://[::1]:8443', expose: 'loadbalancer', servicePort: '8443' },
    { servicePort: '' },
    'https://[::1]',
  ],
  [{ hubUrl: 'https://nat:7000', expose: 'loadbalancer' }, { servicePort: '8443' }, 'https://nat:7000'],
  [{ hubUrl: 'https://ingress' }, { servicePort: '8443' }, 'https://ingress'],
])('after %j and %j the hub URL is %s', (first, second, hubUrl) => {
  expect(after(first, second)).toMatchObject({ hubUrl });
});

test.each([
  [{ apiPort: '443' }, /from 1024 to 65535/],
  [{ apiPort: '8443' }, /already uses/],
  [{ apiPort: '10250', hostNetwork: true }, /the kubelet holds/],
  ...['0', '65536', '0x50', '80.0', 'https'].map((servicePort) => [{ servicePort }, /is not a port/]),
  ...['a', 'a b=c', '=c'].map((text) => [{ serviceAnnotation: [text] }, /is not an annotation/]),
  [{ externalHub: 'hub:1', hostNetwork: true }, /for a hub in the cluster/],
] as [object, RegExp][])('%j is refused', (flags, message) => {
  expect(() => after(flags)).toThrow(refusal(message));
});

test.each([
  [{}, 10_250],
  [{ apiPort: '10251' }, 10_251],
  [{ hostNetwork: true }, 8445],
])('with %j the API listens on %i, where its Service finds it', (flags, port) => {
  const [{ args, ports }] = hubPod(after(flags)).containers;
  expect(args).toContain(`--api-listen=[$(POD_IPS)]:${port}`);
  expect(ports[0]).toEqual({ name: 'api', containerPort: port });
  expect(ports.map(({ containerPort }) => containerPort)).toEqual([port, ...otherPorts]);
});

test("a dual-stack pod's addresses are all listened on", () => {
  expect(parseAddresses('[10.0.0.1,fd00::1]:80', '--x')).toEqual([
    { host: '10.0.0.1', port: 80 },
    { host: 'fd00::1', port: 80 },
  ]);
  expect(parseAddresses(':80', '--x')).toEqual([{ host: undefined, port: 80 }]);
  expect(() => parseAddresses('[10.0.0.1,]:80', '--x')).toThrow(refusal(/empty host/));
});

test('the shutdown delay outlasts a load balancer, and leaves a whole drain within the grace period', () => {
  const { containers, terminationGracePeriodSeconds } = hubPod();
  const delayMs = parseDuration(
    containers[0].env.find(({ name }) => name === 'FED_SHUTDOWN_DELAY').value,
    'delay',
  );
  expect(delayMs).toBeGreaterThan(10_000);
  expect(delayMs + longestDrainMs).toBeLessThan(terminationGracePeriodSeconds * 1000);
});

test.each([
  ['hub', hubPod()],
  ['agent', parse(daemonSetYaml).spec.template.spec],
])("the %s's pod takes the UID that OpenShift assigns, and runs on GKE's Arm nodes", (_, pod) => {
  expect(JSON.stringify(pod)).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
  expect(pod.securityContext.runAsNonRoot).toBe(true);
  expect(pod.tolerations).toMatchObject([
    { key: 'kubernetes.io/arch', value: 'arm64', effect: 'NoSchedule' },
  ]);
});

const nlb = 'k8s-fedsyste-fedhubag-1-2.elb.eu-west-1.amazonaws.com';
const facing = { 'service.beta.kubernetes.io/aws-load-balancer-scheme': 'internet-facing' };

test.each([
  ['lb', ['10.1.2.3'], {}, true],
  ['lb', ['172.31.0.1', 'fd00::1'], {}, true],
  ['lb', ['172.32.0.1'], {}, false],
  ['lb', ['192.168.0.1', '2001:db8::1'], {}, false],
  ['lb', [], {}, false],
  [nlb, [], {}, true],
  [nlb, [], facing, false],
  [nlb, ['203.0.113.1'], {}, false],
  ['internal-a1-2.eu-west-1.elb.amazonaws.com', [], {}, true],
  ['a1-2.eu-west-1.elb.amazonaws.com', [], {}, false],
])(
  '%s, which resolves to %j and has the annotations %j, is private: %s',
  async (host, addresses, annotations, isPrivate) => {
    const resolve = async () =>
      addresses.length > 0
        ? addresses.map((address) => ({ address }))
        : Promise.reject(new Error('ENOTFOUND'));
    expect(await isPrivateHost(host, annotations, resolve)).toBe(isPrivate);
  },
);
