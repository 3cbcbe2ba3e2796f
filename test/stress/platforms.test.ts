import { once } from 'node:events';
import { connect } from 'node:net';
import { networkInterfaces } from 'node:os';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { formatManifests, parseManifests } from '../../plugin/commands/setup/manifests.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import type { Member } from '../harness/create-member.ts';
import { driveNodes } from '../harness/drive-nodes.ts';
import { apiServicePath, memberClustersPath } from '../harness/paths.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import type { Cluster } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// The real controllers roll out pods that run nothing, while a hub and an agent run as processes. The tests go in order.
let fleet: Fleet;
let plane: Cluster;
let member: Member;

const inHub = '/api/v1/namespaces/fed-system';
const deploymentPath = '/apis/apps/v1/namespaces/fed-system/deployments/fed-hub';
const daemonSetPath = '/apis/apps/v1/namespaces/fed-agent/daemonsets/fed-agent';
const agentsServicePath = `${inHub}/services/fed-hub-agents`;

beforeAll(async () => {
  fleet = await startFleet({ members: ['eu-1'] });
  [plane, member] = [fleet.controlPlane, fleet.member('eu-1')];
  await driveNodes(fleet.sandbox, plane.api, 'fed-system', { a: 4 });
});
afterAll(() => fleet?.stop());

const fed = (line: string) => fleet.fed(line.split(' '));
const succeed = async (line: string) => outputOf(await fed(line), line);
const settings = async () => (await plane.api.get(`${inHub}/configmaps/fed-hub`)).data;
const read = () => plane.api.get(`${queryPath}/clusters/eu-1/proxy/api/v1/namespaces/default`);
const errorsOf = (stderr: string) => stderr.split('\n').filter((line) => line && !line.startsWith('Waiting'));

function start(line: string) {
  const child = fleet.spawnFed(line.split(' '));
  const ended = Promise.all([once(child, 'close'), text(child.stderr!)]);
  return {
    interrupt() {
      child.kill('SIGINT');
      return ended;
    },
  };
}

const ownNodes = {
  nodeSelector: { 'kubernetes.io/os': 'linux', pool: 'infra' },
  tolerations: [{ key: 'infra', operator: 'Exists' }],
};
const keptNodes = {
  ...ownNodes,
  tolerations: [...ownNodes.tolerations, expect.objectContaining({ value: 'arm64' })],
};

/** Each pod's name, with its image. */
async function podsOf({ api }: Cluster, namespace: string): Promise<Record<string, string>> {
  const { items } = await api.get(`/api/v1/namespaces/${namespace}/pods`);
  return Object.fromEntries(items.map(({ metadata, spec }) => [metadata.name, spec.containers[0].image]));
}

describe('an upgrade of the agent', () => {
  const join = 'join eu-1 --member-context eu-1';
  const pods = () => podsOf(member, 'fed-agent');
  const state = async () => ({
    spec: (await plane.api.get(`${memberClustersPath}/eu-1`)).spec,
    settings: (await member.api.get('/api/v1/namespaces/fed-agent/configmaps/fed-agent')).data,
    daemonSet: (await member.api.get(daemonSetPath)).spec,
    pods: await pods(),
  });
  const settle = () =>
    waitFor(() => member.api.get(daemonSetPath), {
      until: ({ status }) => status.numberReady === 3 && status.updatedNumberScheduled === 3,
    });
  let room: Record<string, number>;

  beforeAll(async () => {
    room = await driveNodes(fleet.sandbox, member.api, 'fed-agent', { full: 1, b: 2, c: 2 });
    await succeed(`${join} --image fed:1`);
    await settle();
  });

  test('to an image that cannot be pulled fails in one line, and leaves every pod and setting', async () => {
    const before = await state();
    const { code, stdout, stderr } = await fed(`${join} --image fed:bad --interval 30s --timeout 5s`);
    expect([code, stdout, errorsOf(stderr)]).toEqual([
      1,
      '',
      [
        expect.stringMatching(
          /^error: the agent did not roll out .* rolled back, and the old pods still serve/,
        ),
      ],
    ]);
    await expect.poll(state, { timeout: 20_000 }).toEqual(before);
  });

  test.each([join, 'join --contexts eu-1'])(
    'by %s is rolled back when it is interrupted',
    async (command) => {
      await settle();
      const before = await state();
      const joining = start(`${command} --image fed:bad`);
      await waitFor(async () => Object.values(await pods()).includes('fed:bad'));
      expect(await joining.interrupt()).toEqual([
        [130, null],
        expect.stringContaining('Interrupted; it was rolled back, and the old pods still serve.'),
      ]);
      await expect.poll(state, { timeout: 20_000 }).toEqual(before);
    },
  );

  test('keeps the tolerations and node labels that were added by hand', async () => {
    for (const node of Object.keys(room))
      await member.api.patch(`/api/v1/nodes/${node}`, { metadata: { labels: ownNodes.nodeSelector } });
    await member.api.patch(daemonSetPath, { spec: { template: { spec: ownNodes } } });
    await succeed(join);
    expect((await member.api.get(daemonSetPath)).spec.template.spec).toMatchObject(keptNodes);
  });

  test.each([
    ['one node is', { full: 1, b: 2, c: 2 }, 'fed:2'],
    ['all nodes are', { full: 1, b: 1, c: 1 }, 'fed:3'],
  ])('ends though %s full', async (_, nodes, image) => {
    await settle();
    Object.assign(room, nodes);
    await succeed(`${join} --image ${image}`);
    await expect
      .poll(async () => Object.values(await pods()), { timeout: 20_000 })
      .toEqual([image, image, image]);
  });
});

test('a stopping hub accepts on each of its addresses for as long as its shutdown delay', async () => {
  const { hub, sandbox } = fleet;
  const hasIPv6 = Object.values(networkInterfaces()).some((list) =>
    list?.some(({ address }) => address === '::1'),
  );
  // The fleet's traffic takes the second address.
  const hosts = [hasIPv6 ? '::1' : '127.0.0.2', '127.0.0.1'];
  const metrics = `127.0.0.1:${await reservePort(sandbox)}`;
  await member.agent.stop('SIGKILL');
  await hub.restart('SIGTERM', {
    args: [
      `--api-listen=[${hosts.join()}]:${hub.apiPort}`,
      `--agent-listen=[${hosts.join()}]:${hub.agentPort}`,
      `--metrics-listen=${metrics}`,
    ],
    env: { FED_SHUTDOWN_DELAY: '1h' },
  });
  const readiness = async () => (await fetch(`http://${metrics}/readyz`)).status;
  await waitFor(readiness, { until: (status) => status === 200 });

  hub.signal('SIGTERM');
  await waitFor(readiness, { until: (status) => status === 503 });
  await member.agent.start();
  expect((await waitFor(read)).metadata.name).toBe('default');
  for (const port of [hub.apiPort, hub.agentPort]) {
    for (const host of hosts) {
      const socket = connect(port, host);
      await once(socket, 'connect');
      socket.destroy();
    }
  }
  await hub.restart('SIGKILL');
});

describe('an upgrade of the hub', () => {
  const pods = () => podsOf(plane, 'fed-system');
  const state = async () => {
    const paths = [inHub, deploymentPath, agentsServicePath, `${inHub}/services/fed-hub`, apiServicePath];
    const answers = await Promise.all(paths.map((path) => plane.api.request('GET', path)));
    const objects = answers.map(({ body }) => [body.metadata.labels, body.spec]);
    return { objects, settings: await settings(), pods: await pods() };
  };
  async function expectUnchanged(before: unknown) {
    await expect.poll(state, { timeout: 20_000 }).toEqual(before);
    await waitFor(read);
  }
  const rolledBack = 'rolled back, the settings are unchanged, and the old replicas still serve';

  test('from outside the cluster to a bad image leaves the external hub serving', async () => {
    const before = await state();
    const { code, stderr } = await fed('init --image fed:bad --timeout 1s');
    expect([code, errorsOf(stderr)]).toEqual([1, [expect.stringContaining(rolledBack)]]);
    await expectUnchanged(before);
  });

  test('that fails says so in one line, and leaves the replicas, the Services and the settings', async () => {
    // There is no kube-proxy, so the Service fed-hub keeps pointing at the hub's process.
    const installed = parseManifests(await succeed('init --image fed:1 --dry-run')).filter(
      ({ kind, metadata }) =>
        ['Deployment', 'ConfigMap'].includes(kind) || metadata.name === 'fed-hub-agents',
    );
    const apply = ['apply', '--server-side', '--field-manager=kubectl-fed', '-f', '-'];
    outputOf(await plane.kubectl(apply, { stdin: formatManifests(installed) }), 'apply');
    await waitFor(() => plane.api.get(deploymentPath), { until: ({ status }) => status.readyReplicas === 2 });

    const before = await state();
    const { code, stdout, stderr } = await fed(
      'init --image fed:bad --api-port 10251 --service-port 8443 --timeout 3s',
    );
    expect([code, stdout, errorsOf(stderr)]).toEqual([1, '', [expect.stringContaining(rolledBack)]]);
    expect(stderr).not.toContain('delete apiservice');
    await expectUnchanged(before);
  });

  const startInit = (line: string) => start(`init ${line}`);

  test("that is interrupted is rolled back too, with the namespace's Pod Security level", async () => {
    const before = await state();
    const init = startInit('--image fed:bad --host-network');
    // The pod is there only if the namespace has allowed the host's network.
    await waitFor(async () => Object.values(await pods()).includes('fed:bad'));
    expect(await init.interrupt()).toEqual([[130, null], expect.stringContaining(rolledBack)]);
    // This strategy has no surge, so one of the two old pods is a new one.
    await expect
      .poll(async () => Object.values(await pods()), { timeout: 20_000 })
      .toEqual(['fed:1', 'fed:1']);
    expect({ ...(await state()), pods: {} }).toEqual({ ...before, pods: {} });
  });

  test('that works stores its choices, points out a private address, and a bare init keeps all', async () => {
    // The Service is about to get a cluster IP. The API server dials none for an APIService that is not Available.
    await fleet.hub.stop('SIGKILL');
    await plane.api.patch(`${inHub}/services/fed-hub`, { metadata: { annotations: { recheck: 'now' } } });
    await waitFor(() => plane.api.get(apiServicePath), {
      until: ({ status }) => status.conditions[0].status === 'False',
    });

    await plane.api.patch(deploymentPath, { spec: { template: { spec: ownNodes } } });
    const annotation = 'example.com/attributes=a=1,b=2';
    const init = startInit(
      `--image fed:2 --api-port 10251 --expose loadbalancer --hub-url= --service-port 8443 --service-annotation ${annotation}`,
    );
    await waitFor(async () => (await plane.api.get(agentsServicePath)).spec.type === 'LoadBalancer');
    expect(Object.values(await pods())).not.toContain('fed:bad');
    await plane.api.patch(`${agentsServicePath}/status`, {
      status: { loadBalancer: { ingress: [{ ip: '127.0.0.9' }] } },
    });
    await waitFor(async () => (await settings()).hubUrl === 'https://127.0.0.9:8443');
    // No pod really serves, so init would wait until its timeout.
    expect((await init.interrupt())[1]).toContain(
      "warning: the load balancer's address 127.0.0.9 is private",
    );

    await fed('init --timeout 1ms');
    expect(await settings()).toMatchObject({ image: 'fed:2', hubUrl: 'https://127.0.0.9:8443' });
    expect(await plane.api.get(agentsServicePath)).toMatchObject({
      metadata: { annotations: { 'example.com/attributes': 'a=1,b=2' } },
      spec: { type: 'LoadBalancer', ports: [{ port: 8443 }] },
    });
    const { spec } = (await plane.api.get(deploymentPath)).spec.template;
    expect(spec).toMatchObject(keptNodes);
    const [{ args, ports }] = spec.containers;
    expect(args).toContain('--api-listen=[$(POD_IPS)]:10251');
    expect(ports.filter(({ name }) => name === 'api')).toMatchObject([{ containerPort: 10_251 }]);
  });
});

describe('the examples', () => {
  async function build(example: string) {
    const path = fileURLToPath(new URL(`../../manifests/examples/${example}`, import.meta.url));
    const objects = parseManifests(outputOf(await plane.kubectl(['kustomize', path]), example));
    return (kind: string, name?: string) =>
      objects.find((object) => object.kind === kind && (!name || object.metadata.name === name));
  }

  test('host-network is what the flag renders', async () => {
    const find = await build('host-network');
    const flags =
      '--image registry.example.com/kubectl-fed:0.1.0 --hub-url https://hub.example.com --host-network';
    for (const object of parseManifests(await succeed(`init ${flags} --dry-run --offline`)))
      expect(find(object.kind, object.metadata.name)).toEqual(object);
  });

  test("gateway and gke-ingress name the hub's real Service, ports and probe", async () => {
    const [gateway, gke] = await Promise.all([build('gateway'), build('gke-ingress')]);
    const [{ name, port }] = gateway('TLSRoute').spec.rules[0].backendRefs;
    expect(gateway('Service', name).spec.ports).toMatchObject([{ port, targetPort: 'agents' }]);

    const { service } = gke('Ingress').spec.defaultBackend;
    const { metadata, spec } = gke('Service', service.name);
    const annotation = (key: string) => JSON.parse(metadata.annotations[`cloud.google.com/${key}`]);
    expect(spec.ports).toMatchObject([{ name: service.port.name, targetPort: 'agents' }]);
    expect(annotation('app-protocols')).toEqual({ [service.port.name]: 'HTTPS' });
    const { healthCheck } = gke('BackendConfig', annotation('backend-config').default).spec;
    const [{ ports, readinessProbe }] = gke('Deployment').spec.template.spec.containers;
    expect(ports).toContainEqual({ name: readinessProbe.httpGet.port, containerPort: healthCheck.port });
    expect(healthCheck.requestPath).toBe(readinessProbe.httpGet.path);
  });
});
