import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { queryPath } from '../../shared/api/endpoints.ts';
import { hashJoinToken } from '../../shared/api/enrolment.ts';
import { apiVersion, revokeFinalizer } from '../../shared/api/names.ts';
import { cleanUpFinalizer } from '../../shared/api/placement.ts';
import { decodeSecret, encodeSecret } from '../../shared/kube/secrets.ts';
import { type Authority, createAuthority } from '../harness/authority.ts';
import { Daemon } from '../harness/daemon.ts';
import { linkProduct } from '../harness/link-product.ts';
import { apiServicePath, definitionsPath, memberClustersPath, placementPath } from '../harness/paths.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf, type RunResult } from '../harness/sandbox.ts';
import type { Cluster } from '../harness/start-cluster.ts';
import { type Lab, startLab } from '../harness/start-lab.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';
import { createPlacement, workload } from './support/placements.ts';

// One control plane and one member go through a fleet's life, in order. No hub runs until the last test, so
// that nothing but the commands changes them; where a command depends on what the hub writes, the test writes that.

let lab: Lab;
let plane: Cluster;
let member: Cluster;
let hubCA: Authority;
let env: NodeJS.ProcessEnv;
let closedPort: number;

const hubUrl = 'https://localhost:8443';
const inHub = '/api/v1/namespaces/fed-system';
const inAgent = '/api/v1/namespaces/fed-agent';
const deploymentPath = '/apis/apps/v1/namespaces/fed-system/deployments/fed-hub';
const daemonSetPath = '/apis/apps/v1/namespaces/fed-agent/daemonsets/fed-agent';
const joinEu = 'join eu-1 --member-context member';

beforeAll(async () => {
  lab = await startLab();
  linkProduct(lab.sandbox);
  [plane, member] = await Promise.all([
    // With this flag the API server never dials a Service's cluster IP, which is not on loopback.
    lab.startCluster({ name: 'plane', aggregation: true, apiServerFlags: ['--enable-aggregator-routing'] }),
    lab.startCluster({ name: 'member', aggregation: true }),
  ]);
  const contexts = [{ ...plane.contextOf('admin'), namespace: 'of-context' }, member.contextOf('admin')];
  contexts.push({ ...member.contextOf('alice'), name: 'member-as-alice' });
  env = { KUBECONFIG: writeKubeconfig(lab.sandbox, 'both.kubeconfig', contexts) };
  hubCA = await createAuthority(lab.sandbox, 'hub');
  closedPort = await reservePort(lab.sandbox);
  for (const name of ['shop', 'lab']) await member.api.post('/api/v1/namespaces', { metadata: { name } });
});
afterAll(() => lab?.stop());

const fed = (line: string) => plane.kubectl(['fed', ...line.split(' ')], { env });
const succeed = async (line: string) => outputOf(await fed(line), line);
const objectsIn = (yaml: string) => parseAllDocuments(yaml).map((document) => document.toJS());
const apply = async (cluster: Cluster, stdin: string) =>
  outputOf(await cluster.kubectl(['apply', '-f', '-'], { stdin }), 'kubectl apply');
const exists = async (cluster: Cluster, path: string) =>
  (await cluster.api.request('GET', path)).status === 200;
const enrolment = async (name: string) =>
  decodeSecret(await plane.api.get(`${inHub}/secrets/member-${name}`));
const agentSecret = async (name: string) => decodeSecret(await member.api.get(`${inAgent}/secrets/${name}`));
const storedCluster = (name: string) => plane.api.get(`${memberClustersPath}/${name}`);

/** Runs the commands that a message tells the user to run. */
async function followAdvice(message: string) {
  const commands = message.match(/kubectl --context MEMBER .*/g) ?? [];
  expect(commands).not.toEqual([]);
  for (const command of commands) {
    const script = command.replace('MEMBER', 'member').replace(/delete namespace.*/, '$& --wait=false');
    outputOf(await lab.sandbox.run('sh', ['-c', script], { env }), script);
  }
}

/** The version of everything that the commands write, in both clusters. */
async function snapshot() {
  const rbac = ['clusterroles', 'clusterrolebindings', 'rolebindings'];
  const paths = [
    ...[inHub, inAgent].flatMap((namespace) => [`${namespace}/secrets`, `${namespace}/configmaps`]),
    ...rbac.map((resource) => `/apis/rbac.authorization.k8s.io/v1/${resource}`),
    '/api/v1/namespaces',
    memberClustersPath,
  ];
  const lists = [plane, member].flatMap(({ api }) => paths.map((path) => api.request('GET', path)));
  return (await Promise.all(lists))
    .flatMap(({ body }) => body.items ?? [])
    .filter(({ metadata }) => metadata.name.match(/fed|^member-|^[a-z]+-\d$/))
    .map(({ metadata }) => `${metadata.name}@${metadata.resourceVersion}`);
}

function expectOneLine(result: RunResult, code: number, message: RegExp) {
  expect(result).toEqual({ code, stdout: '', stderr: expect.stringMatching(/^error: .*\n$/) });
  expect(result.stderr).toMatch(message);
}

async function expectRefusal(line: string, code: number, message: RegExp) {
  const before = await snapshot();
  expectOneLine(await fed(line), code, message);
  expect(await snapshot()).toEqual(before);
}

/** Each key is the arguments of `kubectl auth can-i`. */
async function expectRights(cluster: Cluster, user: string, rights: Record<string, boolean>) {
  const ask = async (question: string) => {
    const { stdout } = await cluster.kubectl(['auth', 'can-i', ...question.split(' '), `--as=${user}`]);
    return [question, { 'yes\n': true, 'no\n': false }[stdout]];
  };
  expect(Object.fromEntries(await Promise.all(Object.keys(rights).map(ask)))).toEqual(rights);
}

const expectAccess = (rights: Record<string, boolean>) =>
  expectRights(member, 'system:serviceaccount:fed-agent:fed-access', rights);

/** What agent and hub write when the agent spends its token. */
async function bindKey(name: string) {
  const { privateKey } = generateKeyPairSync('ed25519');
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  const publicKey = createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
  await member.api.request('DELETE', `${inAgent}/secrets/fed-agent-key`);
  const keySecret = { metadata: { name: 'fed-agent-key' }, data: encodeSecret({ 'key.pem': key }) };
  await member.api.post(`${inAgent}/secrets`, keySecret);
  const binding = {
    publicKey,
    clusterUID: (await member.api.get('/api/v1/namespaces/kube-system')).metadata.uid,
  };
  const data = { ...encodeSecret(binding), tokenHash: null, tokenExpires: null };
  await plane.api.patch(`${inHub}/secrets/member-${name}`, { data });
  return binding;
}

async function expectRestricted(cluster: Cluster, workloadPath: string) {
  const { metadata, spec } = await cluster.api.get(workloadPath);
  const create = (podSpec: object) =>
    cluster.api.request('POST', `/api/v1/namespaces/${metadata.namespace}/pods?dryRun=All`, {
      metadata: { name: 'trial' },
      spec: podSpec,
    });
  expect(await create(spec.template.spec)).toMatchObject({ status: 201 });
  const lax = await create({ ...spec.template.spec, securityContext: {} });
  expect(lax.body.message).toContain('violates PodSecurity "restricted:latest"');
}

describe('init', () => {
  test('the other commands say that no hub is installed', async () => {
    for (const line of ['join eu-1', 'token eu-1', 'unjoin eu-1 --yes']) {
      await expectRefusal(line, 1, /no hub is installed in context "plane".*kubectl fed init/);
    }
    await expectRefusal('init', 2, /needs --image/);
  });

  test('a dry run changes nothing, and prints the same with or without a cluster', async () => {
    const line = `init --image fed:1 --hub-url ${hubUrl} --dry-run`;
    const yaml = await succeed(line);
    expect(await succeed(`${line} --offline --kubeconfig /no/such/file`)).toBe(yaml);
    expect(objectsIn(yaml).at(-1).kind).toBe('APIService');
    expect(await snapshot()).toEqual([]);
  });

  test('a user without rights is told so', async () => {
    expectOneLine(await plane.kubectl(['fed', 'init', '--image=fed:1'], { user: 'alice' }), 1, /forbidden/);
  });

  test('a first install whose pod never runs takes the APIService back', async () => {
    const { code, stderr } = await fed('init --image fed:1 --timeout 1s');
    expect(stderr).toMatch(/did not become Available in 1s: .*(has no node|not rolled out).*was taken back/);
    expect(code).toBe(1);
    expect(await exists(plane, apiServicePath)).toBe(false);
  });

  test('Ctrl-C takes it back too', async () => {
    const child = lab.sandbox.spawn(lab.binaries.kubectl, ['fed', 'init'], { env });
    const ended = Promise.all([once(child, 'close'), text(child.stderr!)]);
    await waitFor(() => exists(plane, apiServicePath));
    child.kill('SIGINT');
    expect(await ended).toEqual([[130, null], expect.stringContaining('the APIService was taken back')]);
    expect(await exists(plane, apiServicePath)).toBe(false);
  });

  test("the hub's pod is restricted, and one that is not is refused", () =>
    expectRestricted(plane, deploymentPath));

  test('a load balancer that gets no address is named, and its late address becomes the URL', async () => {
    const failed = await fed('init --expose loadbalancer --timeout 1ms');
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('got no load balancer') });
    const status = { loadBalancer: { ingress: [{ ip: '::1' }] } };
    await plane.api.patch(`${inHub}/services/fed-hub-agents/status`, { status });
    await fed('init --timeout 1ms');
    const { data } = await plane.api.get(`${inHub}/configmaps/fed-hub`);
    expect(data).toEqual({ image: 'fed:1', expose: 'loadbalancer', hubUrl: 'https://[::1]' });
  });

  test('the hub moves out of the cluster and back, and an APIService that was there stays', async () => {
    const external = `init --external-hub localhost:${closedPort}`;
    const budget = '/apis/policy/v1/namespaces/fed-system/poddisruptionbudgets/fed-hub';
    expect(await exists(plane, budget)).toBe(true);
    await succeed(external);
    expect(await exists(plane, budget)).toBe(false);
    expect((await plane.api.get(`${inHub}/services/fed-hub`)).spec.externalName).toBe('localhost');
    expect((await plane.api.get(apiServicePath)).spec.service.port).toBe(closedPort);
    expect(await exists(plane, deploymentPath)).toBe(false);
    expect(await exists(plane, `${inHub}/services/fed-hub-agents`)).toBe(false);

    const inside = await fed('init --image fed:2 --timeout 1ms');
    expect(inside).toMatchObject({ code: 1, stderr: expect.stringContaining('was there before and stays') });
    expect((await plane.api.get(`${inHub}/services/fed-hub`)).spec.type).toBe('ClusterIP');
    expect((await plane.api.get(apiServicePath)).spec.service.port).toBe(443);
    expect((await plane.api.get(deploymentPath)).spec.template.spec.containers[0].image).toBe('fed:2');
    await succeed(`${external} --hub-url ${hubUrl}`);
  });

  test('repeating it changes nothing, and keeps the caBundle', async () => {
    const caBundle = Buffer.from(hubCA.cert).toString('base64');
    await plane.api.patch(apiServicePath, { spec: { caBundle } });
    const before = await snapshot();
    await succeed('init');
    expect(await snapshot()).toEqual(before);
    await apply(plane, await succeed('init --dry-run'));
    expect((await plane.api.get(apiServicePath)).spec).toMatchObject({
      caBundle,
      service: { port: closedPort },
    });
  });

  test('the hub can do its work and no more', () =>
    expectRights(plane, 'system:serviceaccount:fed-system:fed-hub', {
      'patch memberclusters --subresource=status': true,
      'create subjectaccessreviews': true,
      'create events -n default': true,
      'update secrets -n fed-system': true,
      'patch apiservices/v1alpha1.query.kubectl-fed.dev': true,
      'get configmaps/extension-apiserver-authentication -n kube-system': true,
      'patch apiservices/v1.apps': false,
      'list customresourcedefinitions': false,
      'create clusterprofiles.multicluster.x-k8s.io -n default': false,
      'create memberclusters': true,
      'delete memberclusters': false,
      'get secrets -n kube-system': false,
      'list pods -A': false,
      'create pods -n fed-system': false,
      'impersonate users': false,
    }));
});

describe('join', () => {
  test('a hub that never started has no CA to hand out', async () => {
    await expectRefusal(`${joinEu} --request-timeout 2s`, 1, /the hub has never started/);
    await plane.api.post(`${inHub}/configmaps`, {
      metadata: { name: 'fed-hub-ca' },
      data: { 'ca.crt': hubCA.cert },
    });
  });

  test.concurrent.each([
    ['join eu-1 --member-context nowhere', 1, /nowhere/],
    ['join eu-1 --member-context member-as-alice', 1, /forbidden/],
    [`${joinEu} --edit-namespaces shop,absent`, 1, /has no namespace absent/],
    [`${joinEu} --debug-namespaces absent`, 1, /has no namespace absent.*--debug-namespaces/],
    [`${joinEu} --edit-namespaces kube-system`, 2, /cannot have kube-system/],
    [`${joinEu} --read-groups *`, 2, /would open Secrets/],
    [`${joinEu} --hub-url http://localhost`, 2, /must be an https URL/],
    [`${joinEu} --hub-ca /no/such/file`, 1, /cannot read --hub-ca/],
    ['join EU_1', 2, /not a cluster name/],
    ['token eu-1', 1, /there is no cluster eu-1/],
    ['token eu-1 --ttl 0', 2, /--ttl must be above 0/],
    ['unjoin eu-1 --yes', 1, /there is no cluster eu-1/],
  ])('"%s" is refused, and changes nothing', expectRefusal);

  test('the API server refuses a name that join would refuse', async () => {
    const cluster = {
      apiVersion: 'kubectl-fed.dev/v1alpha1',
      kind: 'MemberCluster',
      metadata: { name: 'a.b' },
    };
    expect((await plane.api.request('POST', memberClustersPath, cluster)).status).toBe(422);
  });

  test("the member gets its settings and a token, and the control plane only the token's hash", async () => {
    const ingress = await createAuthority(lab.sandbox, 'ingress');
    const file = lab.sandbox.write('ingress.pem', `${(await ingress.issue('x')).key}${ingress.cert}`);
    // The control plane's token and address would fail in the member.
    const overrides = `--token ${plane.tokens.admin} --server ${plane.url}`;
    await succeed(`${joinEu} --labels env=prod,tier=a --hub-ca ${file} ${overrides}`);

    const { data } = await member.api.get(`${inAgent}/configmaps/fed-agent`);
    expect(data).toEqual({ name: 'eu-1', hubUrl, 'ca.crt': `${hubCA.cert}\n${ingress.cert}\n` });
    expect((await storedCluster('eu-1')).spec).toEqual({ hubCA: `${ingress.cert}\n` });
    const tokenHash = hashJoinToken('eu-1', (await agentSecret('fed-agent-join')).token!);
    expect(await enrolment('eu-1')).toEqual({ tokenHash, tokenExpires: expect.any(String) });
    expect((await member.api.get(daemonSetPath)).spec.template.spec.containers[0].image).toBe('fed:2');
  });

  test("the agent's pod is restricted, and one that is not is refused", () =>
    expectRestricted(member, daemonSetPath));

  test('the fleet reads the member, but not its Secrets, and changes nothing', () =>
    expectAccess({
      'list pods -A': true,
      'get namespaces/kube-system': true,
      'list nodes': true,
      'list persistentvolumes': true,
      'list storageclasses': true,
      'list customresourcedefinitions': true,
      'get secrets -n shop': false,
      'get secrets/fed-agent-key -n fed-agent': false,
      'get nodes --subresource=proxy': false,
      'get pods --subresource=exec -n shop': false,
      'create serviceaccounts --subresource=token -n fed-agent': false,
      'delete pods -n shop': false,
      'impersonate users': false,
    }));

  test('the agent itself holds only its key and the way to fed-access', () =>
    expectRights(member, 'system:serviceaccount:fed-agent:fed-member', {
      'get configmaps/fed-agent -n fed-agent': true,
      'get secrets/fed-agent-key -n fed-agent': true,
      'create secrets -n fed-agent': true,
      'create serviceaccounts/fed-access --subresource=token -n fed-agent': true,
      'create serviceaccounts/fed-member --subresource=token -n fed-agent': false,
      'get secrets/pull -n fed-agent': false,
      'list secrets -n fed-agent': false,
      'update secrets/fed-agent-key -n fed-agent': true,
      'update secrets/pull -n fed-agent': false,
      'delete secrets/fed-agent-key -n fed-agent': false,
      'create secrets -n shop': false,
      'list pods -A': false,
    }));

  test('a cluster cannot take a second name, before or after its key is bound', async () => {
    await expectRefusal('join eu-2 --member-context member', 1, /already joined as eu-1/);
    await bindKey('eu-1');
    await member.api.delete(`${inAgent}/configmaps/fed-agent`);
    await expectRefusal('join eu-2 --member-context member --replace', 1, /already joined as eu-1/);
    await succeed(joinEu);
  });

  test('another cluster cannot take the name', () =>
    expectRefusal('join eu-1 --member-context plane', 1, /bound to another cluster.*--replace/));

  test('repeating it once the key is bound changes nothing, and prints no token', async () => {
    const before = await snapshot();
    await succeed(joinEu);
    expect(await succeed('join eu-1')).not.toContain('kind: Secret');
    expect(await snapshot()).toEqual(before);
  });

  test('settings and labels are kept until they are cleared, and a change replaces the pods', async () => {
    const generation = async () => (await member.api.get(daemonSetPath)).metadata.generation;
    const first = await generation();
    await succeed(`${joinEu} --interval 30s --tunnel-url ${hubUrl}/ --labels tier-,zone=1`);
    expect(await generation()).toBe(first + 1);
    await succeed(`${joinEu} --hub-ca= --tunnel-url=`);
    const { metadata, spec } = await storedCluster('eu-1');
    expect([metadata.labels, spec]).toEqual([{ env: 'prod', zone: '1' }, { interval: '30s' }]);
    const { data } = await member.api.get(`${inAgent}/configmaps/fed-agent`);
    expect(data).toEqual({ name: 'eu-1', hubUrl, interval: '30s', 'ca.crt': `${hubCA.cert}\n` });
  });

  test('rights that a later join drops are gone, whoever applies it', async () => {
    const wide = `${joinEu} --edit-namespaces shop,lab --debug-namespaces shop --read-groups scheduling.k8s.io,node.k8s.io`;
    const narrow = '--edit-namespaces shop --debug-namespaces= --read-groups node.k8s.io';
    const rights = (isWide: boolean) => ({
      'delete pods -n shop': true,
      'list runtimeclasses': true,
      'delete pods -n lab': isWide,
      'patch pods --subresource=ephemeralcontainers -n shop': isWide,
      'list priorityclasses': isWide,
      'delete pods -n default': false,
    });
    await succeed(wide);
    await expectAccess(rights(true));
    await succeed(`${joinEu} ${narrow}`);
    await expectAccess(rights(false));

    await succeed(wide);
    const printed = await fed(`join eu-1 ${narrow}`);
    await apply(member, printed.stdout);
    await followAdvice(printed.stderr);
    await expectAccess(rights(false));
  });

  test("a proxy's password goes only into the member's Secret", async () => {
    const line = `${joinEu} --https-proxy http://ops:s3cret%40@localhost:3128`;
    const before = await snapshot();
    const dry = await fed(`${line} --dry-run`);
    expect(await snapshot()).toEqual(before);
    expect(dry.stdout).not.toContain('kind: Secret');
    const seen = [
      dry,
      await fed(line),
      await storedCluster('eu-1'),
      await member.api.get(`${inAgent}/configmaps`),
    ];
    expect(JSON.stringify(seen)).not.toContain('s3cret');
    expect(await succeed(`${joinEu} --dry-run`)).toBe(dry.stdout);

    await succeed(joinEu);
    expect(await agentSecret('fed-agent-proxy')).toEqual({ username: 'ops', password: 's3cret@' });
    await succeed(`${joinEu} --https-proxy=`);
    expect(await exists(member, `${inAgent}/secrets/fed-agent-proxy`)).toBe(false);
  });

  test('a member that lost its key gets a token, and stays bound to the name', async () => {
    const binding = await bindKey('eu-1');
    await member.api.delete(`${inAgent}/secrets/fed-agent-key`);
    await succeed(joinEu);
    const tokenHash = hashJoinToken('eu-1', (await agentSecret('fed-agent-join')).token!);
    expect(await enrolment('eu-1')).toMatchObject({ ...binding, tokenHash });
  });

  test('token keeps the binding, and --replace drops it', async () => {
    const binding = await bindKey('eu-1');
    const [secret] = objectsIn(await succeed('token eu-1 --ttl 1h'));
    const minted = await enrolment('eu-1');
    expect(minted).toMatchObject({
      ...binding,
      tokenHash: hashJoinToken('eu-1', decodeSecret(secret).token!),
    });
    expect((Date.parse(minted.tokenExpires!) - Date.now()) / 3_600_000).toBeCloseTo(1, 1);
    await succeed('join eu-1 --member-context plane --replace --edit-namespaces=');
    expect(Object.keys(await enrolment('eu-1'))).toEqual(['tokenExpires', 'tokenHash']);
  });

  test("a cluster with another hub's agent is taken over only with --replace", async () => {
    await member.api.patch(`${inAgent}/configmaps/fed-agent`, { data: { 'ca.crt': member.authority.cert } });
    await expectRefusal('join us-1 --member-context member', 1, /agent of another hub.*--replace/);
  });

  test('a cluster is declared from dry runs, and then given a token', async () => {
    const line = 'join us-1 --labels on=no,n=010 --edit-namespaces lab --dry-run';
    const [declared, manifest] = await Promise.all([succeed(`${line} --for control-plane`), succeed(line)]);
    await apply(plane, declared);
    await apply(member, manifest);
    await apply(member, await succeed('token us-1'));
    expect((await storedCluster('us-1')).metadata.labels).toEqual({ on: 'no', n: '010' });
    expect(await succeed('join us-1 --dry-run')).toBe(manifest);
    const { token } = await agentSecret('fed-agent-join');
    expect((await enrolment('us-1')).tokenHash).toBe(hashJoinToken('us-1', token!));
  });

  test('a declared cluster is held to the same limits as flags', async () => {
    await plane.api.patch(`${memberClustersPath}/us-1`, { spec: { editNamespaces: ['fed-agent'] } });
    await expectRefusal('join us-1', 2, /cannot have fed-agent/);
  });

  test('a new cluster does not inherit a key that was left behind under its name', async () => {
    await bindKey('us-1');
    await plane.api.delete(`${memberClustersPath}/us-1`);
    await succeed('join us-1');
    expect(await enrolment('us-1')).not.toHaveProperty('publicKey');
  });
});

describe('grant', () => {
  async function allows(user: string, request: string) {
    const [verb, group, path, name, namespace] = request.split(' ');
    const [resource, subresource] = path!.split('/');
    const resourceAttributes = {
      verb,
      group: `${group}.kubectl-fed.dev`,
      resource,
      subresource,
      name,
      namespace,
    };
    const review = { spec: { user, resourceAttributes } };
    return (await plane.api.post('/apis/authorization.k8s.io/v1/subjectaccessreviews', review)).status
      .allowed;
  }

  test.each([
    [
      'oidc:Ann@example.com',
      '-n default --clusters eu-1',
      ['get query clusters eu-1', 'list members deployments.apps eu-1 default'],
      [
        'get query clusters us-1',
        'list members pods us-1 default',
        'list members pods eu-1',
        'patch query clusters/proxy eu-1',
        'create members pods eu-1 default',
      ],
    ],
    [
      'oidc:ann@example.com',
      '--edit',
      ['list members pods us-1', 'patch query clusters/proxy us-1', 'delete members pods us-1 shop'],
      ['patch query fleets/proxy all'],
    ],
  ])('%s is granted %s and no more', async (user, flags, allowed, denied) => {
    await apply(plane, await succeed(`grant --user ${user} ${flags}`));
    const granted = ['get query fleets/proxy all', ...allowed];
    const requests = [...granted, ...denied, 'use members secrets eu-1 default'];
    const allowedNow = async () => {
      const answers = await Promise.all(requests.map((request) => allows(user, request)));
      return requests.filter((_, index) => answers[index]);
    };
    await expect.poll(allowedNow, { timeout: 10_000 }).toEqual(granted);
    await expectRights(plane, user, { 'list pods -n default': false, 'list memberclusters': false });
  });
});

describe('unjoin', () => {
  test('without a terminal it needs --yes', () => expectRefusal('unjoin eu-1', 2, /add --yes/));

  test('a cluster that is half removed is not joined again, and unjoin finishes it with no hub', async () => {
    await plane.api.patch(`${memberClustersPath}/eu-1`, { metadata: { finalizers: [revokeFinalizer] } });
    await plane.api.delete(`${memberClustersPath}/eu-1`);
    await expectRefusal('join eu-1', 1, /being removed/);
    await succeed('unjoin eu-1 --yes');
    expect(await exists(plane, `${memberClustersPath}/eu-1`)).toBe(false);
    expect(await exists(plane, `${inHub}/secrets/member-eu-1`)).toBe(false);
  });

  test('a second unjoin says that the cluster is gone, and a misspelt name still fails', async () => {
    expect(await succeed('unjoin eu-1 --yes')).toMatch(/^Cluster eu-1 is already gone: it was unjoined at 2/);
    await expectRefusal('unjoin eu-l --yes', 1, /there is no cluster eu-l/);
  });

  test("another's finalizer stays, and the printed commands remove the agent's rights", async () => {
    const finalizers = [revokeFinalizer, 'example.com/backup'];
    await plane.api.patch(`${memberClustersPath}/us-1`, { metadata: { finalizers } });
    const output = await succeed('unjoin us-1 --yes');
    expect(output).toContain('until the finalizer example.com/backup is done');
    expect((await storedCluster('us-1')).metadata.finalizers).toEqual(['example.com/backup']);
    await followAdvice(output);
    await expectAccess({ 'list pods -A': false, 'list nodes': false, 'delete pods -n lab': false });
  });
});

describe('uninstall', () => {
  test('without a terminal it needs --yes', () => expectRefusal('uninstall --purge', 2, /add --yes/));

  test('a dry run lists the APIService first, and changes nothing', async () => {
    const before = await snapshot();
    const output = await succeed('uninstall --purge --dry-run');
    expect(output).toMatch(/^Members: .*us-1.*\nwould delete APIService /);
    expect(output).toMatch(/would delete Namespace fed-system\n$/);
    expect(await snapshot()).toEqual(before);
  });
});

// These two use a cluster each.
test.concurrent(
  'init ends well once the hub has rolled out and serves, and uninstall removes it again',
  async () => {
    // There is no kubelet and no kube-proxy, so the test reports the rollout and routes the Service.
    await member.controllerManager?.stop();
    const init = fed('init --context member --image fed:1 --timeout 60s');
    await waitFor(() => exists(member, apiServicePath));
    const port = await reservePort(lab.sandbox);
    await member.api.patch(`${inHub}/services/fed-hub`, {
      spec: { type: 'ExternalName', externalName: 'localhost' },
    });
    await member.api.patch(apiServicePath, { spec: { service: { port } } });
    const kubeconfig = await member.serviceAccountKubeconfig('fed-system', 'fed-hub');
    const listen = [
      `--api-listen=127.0.0.1:${port}`,
      `--agent-listen=127.0.0.1:${await reservePort(lab.sandbox)}`,
    ];
    const args = ['hub', `--kubeconfig=${kubeconfig.path}`, ...listen];
    const ready = () => member.api.get(queryPath);
    await new Daemon(lab.sandbox, { name: 'hub', command: 'fed-agent', args, ready }).start();
    const status = {
      observedGeneration: 1,
      replicas: 2,
      updatedReplicas: 2,
      readyReplicas: 2,
    };
    await member.api.patch(`${deploymentPath}/status`, { status });
    expect(await init).toMatchObject({ code: 0, stdout: 'The hub serves in context "member".\n' });

    await succeed('uninstall --context member --yes');
    const paths = [
      apiServicePath,
      deploymentPath,
      `${inHub}/services/fed-hub`,
      `${inHub}/services/fed-hub-agents`,
    ];
    expect(await Promise.all(paths.map((path) => exists(member, path)))).toEqual([false, false, false, true]);
  },
);

test.concurrent(
  "with no hub, a purge names another's finalizer, finishes when repeated, and keeps what init did not make",
  async () => {
    await plane.api.post(`${inHub}/secrets`, { metadata: { name: 'member-of-staff' } });
    const role = '/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/fed-hub-events';
    await plane.api.patch(role, { metadata: { labels: null } });
    await createPlacement(plane.api, 'default', 'web', { manifests: [workload(1)] });
    await plane.api.patch(placementPath('default', 'web'), { metadata: { finalizers: [cleanUpFinalizer] } });
    const held = {
      apiVersion,
      kind: 'MemberCluster',
      metadata: { name: 'ap-9', finalizers: [revokeFinalizer] },
    };
    await plane.api.post(memberClustersPath, held);

    expect(await fed('uninstall --purge --yes --timeout 1s')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('MemberCluster us-1 still waits for the finalizer example.com/backup'),
    });
    await plane.api.patch(`${memberClustersPath}/us-1`, { metadata: { finalizers: null } });
    expect(await fed('uninstall --purge --yes')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/fed-system stays, .* Secret member-of-staff\n/),
    });
    expect((await plane.api.get(definitionsPath)).items).toEqual([]);
    const { items } = await plane.api.get(`${inHub}/secrets`);
    expect(items.map(({ metadata }) => metadata.name)).toEqual(['member-of-staff']);
    expect(await exists(plane, role)).toBe(true);
  },
);
