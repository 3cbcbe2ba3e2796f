/** The charts in manifests/charts, under the real helm. What `init` and `join` print is the oracle. */
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { chartsDir } from '../../.ci/charts/generate.ts';
import { describeObject, formatManifests } from '../../plugin/commands/setup/manifests.ts';
import { apiServiceName } from '../../shared/api/endpoints.ts';
import { runWorkload } from '../e2e/support/run-workload.ts';
import { type Authority, createAuthority } from '../harness/authority.ts';
import type { Daemon } from '../harness/daemon.ts';
import { linkProduct } from '../harness/link-product.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf, type RunResult, Sandbox } from '../harness/sandbox.ts';
import type { Cluster } from '../harness/start-cluster.ts';
import { type Lab, startLab } from '../harness/start-lab.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';
import { runHelm } from './support/run-helm.ts';

type Chart = 'hub' | 'member';
const image = 'registry.example.com/kubectl-fed:1';

/** As kubectl reads it, in YAML 1.1. */
const objectsIn = (text: string) =>
  parseAllDocuments(text, { version: '1.1' })
    .map((document) => document.toJS())
    .filter(Boolean);

/** Helm takes the values as a file, in which every character that is not plain ASCII is escaped. */
function helmWith(sandbox: Sandbox, verb: string, chart: Chart, values: object, flags: string[], env = {}) {
  const stdin = JSON.stringify(values).replaceAll(
    /[\u007f-\ud7ff\ue000-\uffff]/g,
    (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  const args = [verb, `fed-${chart}`, join(chartsDir, chart), '-n', 'kube-system', '-f', '-', ...flags];
  return runHelm(sandbox, args, { stdin, env });
}

describe('rendering', () => {
  let sandbox: Sandbox;
  let authority: Authority;
  const hubUrl = 'https://hub.example.com:8443';
  const required = (chart: Chart) =>
    chart === 'hub' ? { image } : { image, clusterName: 'eu-1', hubUrl, hubCA: authority.cert };

  beforeAll(async () => {
    linkProduct((sandbox = new Sandbox()));
    authority = await createAuthority(sandbox, 'hub');
  });
  afterAll(() => sandbox.stop());

  const template = (chart: Chart, values: object, ...flags: string[]) =>
    helmWith(sandbox, 'template', chart, { ...required(chart), ...values }, [
      '--kube-version=1.34.0',
      ...flags,
    ]);
  const render = async (...args: Parameters<typeof template>) =>
    objectsIn(outputOf(await template(...args), 'helm template'));
  const ofKind = (objects, kind: string) => objects.find((object) => object.kind === kind);

  /** By name, and without the two marks that only Helm needs. */
  function unmarked(objects) {
    for (const { metadata, data } of objects) {
      // Go's JSON escapes more characters than JavaScript's.
      if (data?.serviceAnnotations) data.serviceAnnotations = JSON.parse(data.serviceAnnotations);
      delete metadata.labels['app.kubernetes.io/managed-by'];
      delete metadata.annotations?.['helm.sh/resource-policy'];
      if (Object.keys(metadata.annotations ?? {}).length === 0) delete metadata.annotations;
    }
    return objects.toSorted((a, b) => describeObject(a).localeCompare(describeObject(b)));
  }

  async function expectAsPlugin(chart: Chart, values: object, args: string[]) {
    const printed = await sandbox.run('kubectl-fed', [...args, '--offline', `--image=${image}`]);
    const expected = unmarked(objectsIn(outputOf(printed, args[0])));
    expect(expected.length).toBeGreaterThan(5);
    expect(unmarked(await render(chart, values))).toEqual(expected);
  }

  test('the hub chart renders what init does', async () => {
    await expectAsPlugin('hub', {}, ['init', '--dry-run']);
    const annotations = {
      'a.example.com/flag': 'no',
      'a.example.com/text': '010\n---\nkind: Secret # "{{ .Release }}" <no value> \\ \u0085 \u2028 é 😀',
    };
    const values = {
      hubUrl: `${hubUrl}/`,
      remember: 'pods,events:type=Warning',
      cacheSize: '1000',
      maxSession: '1h30m',
      hostNetwork: true,
      ports: { api: 9443 },
      service: { type: 'LoadBalancer', port: 8443, annotations },
    };
    const flags = `--hub-url=${hubUrl}/ --remember=${values.remember} --cache-size=1000 --max-session=1h30m --host-network --api-port=9443 --expose=loadbalancer --service-port=8443`;
    const pairs = Object.entries(annotations).map((pair) => `--service-annotation=${pair.join('=')}`);
    await expectAsPlugin('hub', values, ['init', '--dry-run', ...flags.split(' '), ...pairs]);
  });

  test.each([
    { storeSize: '100Mi', store: 'directory', history: '0' },
    { storeSize: '1.5Gi', store: 's3://logs' },
    { storeSize: '1073741825', history: '72h' },
    {
      storeSize: '20G',
      store: 's3://logs/fed/prod/',
      storeEndpoint: 'http://s3.example.com:9000/',
      storeRegion: 'eu-west-1',
      storeSecret: 'no',
    },
  ])('the hub chart renders the store %j as init does', async (values) => {
    const flags = Object.entries(values).map(
      ([key, value]) => `--${key.replace(/[A-Z]/, '-$&').toLowerCase()}=${value}`,
    );
    await expectAsPlugin('hub', values, ['init', '--dry-run', ...flags]);
  });

  test("values give the hub's ServiceAccount a cloud identity", async () => {
    const annotations = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::111122223333:role/fed' };
    const { metadata } = ofKind(await render('hub', { serviceAccount: { annotations } }), 'ServiceAccount');
    expect(metadata.annotations).toEqual({ ...annotations, 'helm.sh/resource-policy': 'keep' });
  });

  test('the member chart renders what join does, also from a CA file with a BOM, CRLF, blanks and a private key', async () => {
    const joining = (name: string, file: string) => ['join', name, `--hub-url=${hubUrl}`, `--hub-ca=${file}`];
    await expectAsPlugin('member', {}, joining('eu-1', authority.certFile));
    const { cert, key } = await authority.issue('ingress');
    const hubCA = `\ufeff${[authority.cert, key, cert, cert].join('\n').replaceAll('\n', ' \r\n  ')}`;
    const values = {
      clusterName: '010',
      hubCA,
      tunnelUrl: 'https://[::1]:8443/fed',
      httpsProxy: 'http://proxy.example.com:3128/',
      interval: '30s',
      imagePullSecret: 'no',
      readGroups: ['on', 'cert-manager.io', 'on'],
      editNamespaces: ['shop', '1e3', 'shop'],
      debugNamespaces: ['lab', 'lab'],
    };
    const flags = `--tunnel-url=${values.tunnelUrl} --https-proxy=${values.httpsProxy} --interval=30s --image-pull-secret=no --read-groups=on,cert-manager.io --edit-namespaces=shop,1e3 --debug-namespaces=lab`;
    await expectAsPlugin('member', values, [
      ...joining('010', sandbox.write('ca.pem', hubCA)),
      ...flags.split(' '),
    ]);
  });

  test.each([
    ['hub', 'Deployment'],
    ['member', 'DaemonSet'],
  ] as const)("values shape the %s chart's pod", async (chart, kind) => {
    const tolerations = [{ key: 'spot', value: 'true', effect: 'NoExecute', tolerationSeconds: 3_000_000 }];
    const values = {
      tolerations,
      nodeSelector: { pool: '1' },
      imagePullSecret: 'pull',
      resources: { requests: { cpu: 2, memory: '1Gi' }, limits: null },
      ports: { metrics: 9999 },
      ...(chart === 'hub' && { replicas: 3 }),
    };
    const { spec } = ofKind(await render(chart, values), kind);
    expect(spec.replicas).toBe(values.replicas);
    expect(spec.template.spec).toMatchObject({
      tolerations,
      nodeSelector: { pool: '1', 'kubernetes.io/os': 'linux' },
      imagePullSecrets: [{ name: 'pull' }],
    });
    const [{ resources, ports, args }] = spec.template.spec.containers;
    expect(resources).toEqual({ requests: values.resources.requests });
    expect(ports).toContainEqual({ name: 'metrics', containerPort: 9999 });
    expect(args.at(-1)).toMatch(/:9999$/);
  });

  test("the release's own namespace is left out, and so are Placements before Kubernetes 1.30", async () => {
    const names = (await render('hub', {}, '-n', 'fed-system', '--kube-version=1.29.4-eks-1')).map(
      describeObject,
    );
    expect(names).toContain('CustomResourceDefinition memberclusters.kubectl-fed.dev');
    expect(names.filter((name) => /^Namespace|placement/.test(name))).toEqual([]);
  });

  test.each(['hub', 'member'] as const)('the %s chart passes helm lint', async (chart) => {
    const values = sandbox.write('lint.yaml', JSON.stringify(required(chart)));
    const result = await runHelm(sandbox, ['lint', '--strict', join(chartsDir, chart), '-f', values]);
    expect(result).toMatchObject({ code: 0 });
  });

  test.each<[Chart, object, string]>([
    ['hub', { image: '' }, 'image is required'],
    ['hub', { image: 'https://a/b' }, 'not an image'],
    ['hub', { replica: 3 }, 'replica'],
    ['hub', { replicas: 0 }, 'replicas'],
    ['hub', { hubUrl: 'https://me:hunter2@hub' }, 'hubUrl must be an https URL'],
    ['hub', { ports: { api: 8443 } }, 'ports are the same'],
    ['hub', { hostNetwork: true }, 'the kubelet holds port 10250'],
    ['hub', { remember: 'pods,Secrets' }, 'never keeps Secrets'],
    ['hub', { maxSession: '169h' }, 'maxSession must be from 1s to 168h'],
    ['hub', { storeSize: '0' }, 'storeSize'],
    ['hub', { storeSize: '4' }, 'storeSize must be at least 1Mi'],
    ['hub', { store: 's3://me:hunter2@logs' }, 'store must be s3://BUCKET/PREFIX'],
    ['hub', { store: 's3://logs/../a' }, 'store must be s3://BUCKET/PREFIX'],
    ['hub', { store: 's3://logs', storeEndpoint: 'https://me:hunter2@s3' }, 'storeEndpoint must be'],
    ['hub', { storeRegion: 'eu-west-1' }, 'are for a bucket'],
    ['hub', { service: { annotations: { internal: true } } }, 'internal'],
    ['member', { clusterName: '' }, 'clusterName is required'],
    ['member', { clusterName: 'eu-1\nkind: x' }, 'not a cluster name'],
    ['member', { hubCA: 'ca.crt' }, '--set-file hubCA=FILE'],
    ['member', { token: 'token: hunter2' }, 'not a join token'],
    ['member', { token: 'fed_hunter2', existingSecret: 'mine' }, 'not both'],
    ['member', { httpsProxy: 'http://me:hunter2@proxy:3128' }, 'fed-agent-proxy'],
    ['member', { interval: '500ms' }, 'interval must be from 1s to 1h'],
    ['member', { readGroups: ['*'] }, 'readGroups'],
    ['member', { readGroups: ['core'] }, 'would open Secrets'],
    ['member', { editNamespaces: ['fed-agent'] }, 'cannot have fed-agent'],
    ['member', { debugNamespaces: ['fed-agent'] }, 'debugNamespaces cannot have fed-agent'],
  ])('the %s chart refuses %j', async (chart, values, cause) => {
    const { code, stdout, stderr } = await template(chart, values);
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
    expect(stderr).not.toContain('hunter2');
  });
});

// The tests follow one fleet, in order.
describe('on real API servers', () => {
  let lab: Lab;
  let clusters: Record<Chart, Cluster>;
  let kubeconfig: string;
  const values: Record<Chart, Record<string, unknown>> = { hub: { image }, member: { image } };
  const pods: Partial<Record<Chart, Daemon>> = {};
  const workloads = {
    hub: '/apis/apps/v1/namespaces/fed-system/deployments/fed-hub',
    member: '/apis/apps/v1/namespaces/fed-agent/daemonsets/fed-agent',
  };
  const memberClusters = '/apis/kubectl-fed.dev/v1alpha1/memberclusters';
  const apiService = `/apis/apiregistration.k8s.io/v1/apiservices/${apiServiceName}`;

  beforeAll(async () => {
    lab = await startLab();
    linkProduct(lab.sandbox);
    const [hub, member] = await Promise.all([
      lab.startCluster({ name: 'control-plane', aggregation: true, controllers: false }),
      lab.startCluster({ name: 'eu-1', controllers: false }),
    ]);
    clusters = { hub, member };
    const contexts = [hub, member].map((cluster) => cluster.contextOf('admin'));
    kubeconfig = writeKubeconfig(lab.sandbox, 'both.kubeconfig', contexts);
    const port = () => reservePort(lab.sandbox);
    const ports = { api: await port(), agents: await port(), peers: await port(), metrics: await port() };
    const hubUrl = `https://127.0.0.1:${ports.agents}`;
    Object.assign(values.hub, { hubUrl, ports });
    Object.assign(values.member, { hubUrl, clusterName: 'eu-1', ports: { metrics: await port() } });
  });
  afterAll(() => lab?.stop());

  const fed = (line: string) =>
    lab.sandbox.run('kubectl-fed', line.split(' '), { env: { KUBECONFIG: kubeconfig } });
  const envOf = (chart: Chart) => ({ KUBECONFIG: clusters[chart].kubeconfig });
  const helm = async (verb: string, chart: Chart, ...flags: string[]) =>
    outputOf(await helmWith(lab.sandbox, verb, chart, values[chart], flags, envOf(chart)), `helm ${verb}`);
  async function uninstall(chart: Chart) {
    const args = ['uninstall', `fed-${chart}`, '-n', 'kube-system'];
    outputOf(await runHelm(lab.sandbox, args, { env: envOf(chart) }), 'helm uninstall');
    await pods[chart].stop();
  }
  async function startPod(chart: Chart) {
    const fields = { 'status.podIP': '127.0.0.1', 'status.podIPs': '127.0.0.1', 'spec.nodeName': 'node' };
    pods[chart] = await runWorkload(lab.sandbox, clusters[chart], workloads[chart], fields);
  }
  const stateOf = async (name: string) =>
    (await clusters.hub.api.request('GET', `${memberClusters}/${name}`)).body.status?.state;
  const waitForState = (wanted: string, name = 'eu-1') =>
    waitFor(() => stateOf(name), { until: (state) => state === wanted, what: `${name} to be ${wanted}` });
  const caBundle = async () => (await clusters.hub.api.get(apiService)).spec.caBundle;
  const tokenIn = (result: RunResult) => atob(objectsIn(outputOf(result, 'token'))[0].data.token);

  /** What the hub and the agent wrote, which no chart holds. */
  async function keys() {
    const secrets = await Promise.all([
      clusters.hub.api.get('/api/v1/namespaces/fed-system/secrets/fed-hub-ca'),
      clusters.hub.api.get('/api/v1/namespaces/fed-system/secrets/member-eu-1'),
      clusters.member.api.get('/api/v1/namespaces/fed-agent/secrets/fed-agent-key'),
    ]);
    // The rest of their data is a record of the rotation, which may still change.
    const found = ['tls.key', 'publicKey', 'key.pem'].map((key, index) => secrets[index].data[key]);
    expect(found).not.toContain(undefined);
    return found;
  }

  test('the installed hub and agent connect, with a token given as a value', async () => {
    await helm('install', 'hub');
    await startPod('hub');
    await waitFor(caBundle);
    const { data } = await clusters.hub.api.get('/api/v1/namespaces/fed-system/configmaps/fed-hub-ca');
    const token = tokenIn(await fed('token --reusable --clusters eu-*'));
    Object.assign(values.member, { hubCA: data['ca.crt'], token, editNamespaces: ['default'] });
    await helm('install', 'member');
    await startPod('member');
    expect(await waitForState('Ready')).toBe('Ready');
  });

  // From here on, the member's values hold a root that is retired.
  test("the charts' rights suffice for a rotation", async () => {
    const before = await caBundle();
    outputOf(await fed('rotate ca'), 'rotate ca');
    outputOf(await fed('rotate keys'), 'rotate keys');
    await waitFor(caBundle, { until: (bundle) => !atob(bundle).includes(atob(before).trim()) });
    expect(await fed('rotate status')).toMatchObject({ code: 0 });
  });

  test.each(['hub', 'member'] as const)('a sync of the %s chart would change nothing', async (chart) => {
    const { gitVersion } = await clusters[chart].api.get('/version');
    const stdin = await helm('template', chart, `--kube-version=${gitVersion}`);
    // Argo CD and Flux force their applies too.
    const args = ['diff', '--server-side', '--force-conflicts', '-f', '-'];
    expect(outputOf(await clusters[chart].kubectl(args, { stdin }), 'kubectl diff')).toBe('');
  });

  test('the commands that Helm would undo refuse, and name the release', async () => {
    const owner = { 'app.kubernetes.io/managed-by': 'Helm' };
    const cluster = { apiVersion: 'kubectl-fed.dev/v1alpha1', kind: 'MemberCluster' };
    await clusters.hub.api.post(memberClusters, { ...cluster, metadata: { name: 'us-1', labels: owner } });
    const read = () =>
      Promise.all((['hub', 'member'] as const).map((each) => clusters[each].api.get(workloads[each])));
    const before = await read();
    for (const [line, cause] of [
      ['init --image other', 'release kube-system/fed-hub manages the hub'],
      ['uninstall --yes --purge', 'release kube-system/fed-hub manages the hub'],
      ['join eu-1 --member-context eu-1 --image other', 'release kube-system/fed-member manages the agent'],
      ['join us-1 --labels env=prod', 'a Helm chart manages the MemberCluster us-1'],
      ['unjoin us-1 --yes', 'a Helm chart manages the MemberCluster us-1'],
    ])
      expect(await fed(line)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
    expect(await read()).toEqual(before);
    expect((await clusters.hub.api.get(`${memberClusters}/eu-1`)).spec?.image).toBeUndefined();
    expect(await fed('unjoin us-1 --yes --force')).toMatchObject({ code: 0 });
  });

  test('an upgrade applies its values, and reverts nothing that hub and agent wrote', async () => {
    const before = await Promise.all([keys(), caBundle()]);
    // The hub would write its CA back, and so hide the loss.
    pods.hub.signal('SIGSTOP');
    Object.assign(values.hub, { image: `${image}.1`, replicas: 3 });
    Object.assign(values.member, { image: `${image}.1`, token: '', editNamespaces: [] });
    await Promise.all([helm('upgrade', 'hub'), helm('upgrade', 'member')]);
    expect(await Promise.all([keys(), caBundle()])).toEqual(before);
    pods.hub.signal('SIGCONT');
    for (const chart of ['hub', 'member'] as const) {
      const { spec } = await clusters[chart].api.get(workloads[chart]);
      expect([spec.template.spec.containers[0].image, spec.replicas]).toEqual([
        `${image}.1`,
        values[chart].replicas,
      ]);
    }
    const bindings = await clusters.member.api.get(
      '/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings',
    );
    expect(bindings.items).toEqual([]);
    await waitForState('Ready');
  });

  test('uninstalling deletes no CRD, key or workload and leaves no Ready, and a reinstall needs no token', async () => {
    const placement = {
      apiVersion: 'kubectl-fed.dev/v1alpha1',
      kind: 'Placement',
      metadata: { name: 'conf', namespace: 'default' },
      spec: { manifests: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'conf' } }] },
    };
    values.member.editNamespaces = ['default'];
    await helm('upgrade', 'member');
    await clusters.hub.api.patch(`${memberClusters}/eu-1`, { spec: { editNamespaces: ['default'] } });
    outputOf(
      await clusters.hub.kubectl(['apply', '-f', '-'], { stdin: formatManifests([placement]) }),
      'apply',
    );
    const uidsOf = (...reads: [Chart, string][]) =>
      Promise.all(
        reads.map(async ([chart, path]) => {
          const { uid, deletionTimestamp } = (await clusters[chart].api.get(path)).metadata;
          return [uid, deletionTimestamp];
        }),
      );
    const lasting = () =>
      uidsOf(
        ['member', '/api/v1/namespaces/default/configmaps/conf'],
        ['member', '/api/v1/namespaces/fed-agent'],
        ['hub', '/api/v1/namespaces/fed-system'],
        ['hub', '/api/v1/namespaces/fed-system/services/fed-hub-agents'],
        ['hub', '/apis/kubectl-fed.dev/v1alpha1/namespaces/default/placements/conf'],
        [
          'hub',
          '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/fed-placement-rights',
        ],
        ['hub', `${memberClusters}/eu-1`],
      );
    const before = [await waitFor(lasting), await keys()];

    await uninstall('hub');
    expect(await stateOf('eu-1')).toBe('Unknown');
    await uninstall('member');
    expect([await lasting(), await keys()]).toEqual(before);
    const gone = [
      clusters.hub.api.request('GET', apiService),
      clusters.hub.api.request('GET', workloads.hub),
      clusters.member.api.request('GET', workloads.member),
      clusters.member.api.request(
        'GET',
        '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/fed-access-view',
      ),
    ];
    expect((await Promise.all(gone)).map(({ status }) => status)).toEqual([404, 404, 404, 404]);

    await Promise.all(
      (['hub', 'member'] as const).map((chart) => helm('install', chart).then(() => startPod(chart))),
    );
    await waitForState('Ready');
    expect([await lasting(), await keys()]).toEqual(before);
  });

  test('after an unjoin, the member joins under a new name with a token in an existing Secret', async () => {
    outputOf(await fed('unjoin eu-1 --yes --force'), 'unjoin');
    outputOf(await fed('join eu-2'), 'join');
    const stringData = { token: tokenIn(await fed('token eu-2')) };
    await clusters.member.api.post('/api/v1/namespaces/fed-agent/secrets', {
      metadata: { name: 'mine' },
      stringData,
    });
    Object.assign(values.member, { clusterName: 'eu-2', existingSecret: 'mine' });
    await helm('upgrade', 'member');
    await pods.member.stop('SIGKILL');
    await startPod('member');
    expect(await waitForState('Ready', 'eu-2')).toBe('Ready');
  });

  test('once the chart is gone, uninstall --purge removes what it kept', async () => {
    await pods.hub.stop('SIGKILL');
    await uninstall('hub');
    outputOf(await fed('uninstall --yes --purge'), 'uninstall');
    const left = ['get', 'crds,clusterroles,roles,services,validatingadmissionpolicies', '-A', '-o', 'name'];
    const found = await clusters.hub.kubectl([...left, '-l', 'app.kubernetes.io/name=fed-hub']);
    expect(found).toMatchObject({ code: 0, stdout: '' });
  });
});
