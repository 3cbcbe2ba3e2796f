import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Identity } from '../../agent/member/connection/identity.ts';
import { generateKey } from '../../agent/member/local/settings.ts';
import { tokenIdOf } from '../../shared/api/reusable-token.ts';
import { systemClock } from '../../shared/base/runtime.ts';
import { agentPaths } from '../../shared/tunnel/messages.ts';
import { diagnose } from '../e2e/support/diagnosed-faults.ts';
import { type Api, createApi } from '../harness/create-api.ts';
import type { Member } from '../harness/create-member.ts';
import { memberClustersPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// One story, in order. `store-1` is a real cluster with real agents; the others only send an agent's join request.
const secretsPath = '/api/v1/namespaces/fed-system/secrets';
let fleet: Fleet;
let store: Member;
let replicas: Api[];

beforeAll(async () => {
  fleet = await startFleet({ controlPlane: { controllers: false }, members: [], hub: { startBalancer } });
  [store] = await Promise.all([
    fleet.addCluster({ name: 'store-1', controllers: false }),
    fleet.hub.addReplica('hub-2'),
  ]);
  const { data } = await fleet.controlPlane.api.get('/api/v1/namespaces/fed-system/configmaps/fed-hub-ca');
  const { hostname } = new URL(fleet.hub.relays.agents.url);
  replicas = fleet.hub.replicas.map(({ agentPort }) =>
    createApi(fleet.sandbox, `https://${hostname}:${agentPort}`, { ca: data['ca.crt'] }),
  );
});
afterAll(() => fleet?.stop());

const fed = async (...args: string[]) => outputOf(await fleet.fed(args), args.join(' '));
const applyInStore = async (stdin: string) =>
  outputOf(await fleet.kubectl(['--context=store-1', 'apply', '-f', '-'], { stdin }), 'apply');
const tokenIn = (manifest: string) => atob(parse(manifest).data.token);
const listed = async (id: string) =>
  JSON.parse(await fed('token', '--list', '-o', 'json')).items.find((each) => each.id === id);
const registered = async (prefix: string) =>
  (await fleet.controlPlane.api.get(memberClustersPath)).items.filter(({ metadata }) =>
    metadata.name.startsWith(prefix),
  );

/** Returns a function that sends this cluster's join request to a replica. */
function applicant(name: string, clusterUID = `uid-${name}`) {
  const identity = new Identity(
    { sub: name, clusterUID, node: 'n', intervalMs: 2500 },
    generateKey(),
    systemClock,
  );
  return async (token: string, replica = 0, path: string = agentPaths.join): Promise<string> => {
    const headers = { authorization: await identity.authorization() };
    const { status, body } = await replicas[replica].request(
      'POST',
      path,
      { token, publicKey: identity.publicKey },
      headers,
    );
    return status === 200 ? 'joined' : body.message;
  };
}

const untilAnswer = (ask: () => Promise<string>, text: string) =>
  waitFor(ask, { until: (answer) => answer.includes(text) });

/** Resolves once every running replica knows the token. */
async function issue(clusters: string, ...flags: string[]) {
  const manifest = await fed('token', '--reusable', '--clusters', clusters, ...flags);
  const text = tokenIn(manifest);
  const id = tokenIdOf(text)!;
  for (const replica of replicas.keys())
    await untilAnswer(() => applicant('other')(text, replica, agentPaths.testJoin), id);
  return { manifest, text, id };
}

async function expectRefusal(cause: string) {
  await waitFor(() => store.agents.some((agent) => agent.logs().includes(cause)), {
    what: `a log line with "${cause}"`,
  });
  // The diagnosis may reach the other replica, whose watch may be behind.
  const { code, verdicts, causes } = await waitFor(() => diagnose(fleet, store, true), {
    until: ({ stdout }) => stdout.includes(cause),
  });

  expect([code, verdicts]).toEqual([4, ['fail agent dial-auth TokenRejected']]);
  expect(causes).toMatchObject([
    {
      message: expect.stringContaining(cause),
      remedy: expect.stringContaining('kubectl fed token --reusable'),
    },
  ]);
}

test('an agent says why each token fails, and joins with a good one for one use', async () => {
  const [mismatched, expired, good] = await Promise.all([
    issue('bank-*'),
    issue('store-*', '--ttl=1ms'),
    issue('store-*', '--labels=tier=edge', '--edit-namespaces=default', '--max-uses=1'),
  ]);
  await applyInStore(await fed('join', 'store-1', '--dry-run', '--interval=1s'));
  await applyInStore(mismatched.manifest);
  await Promise.all([store.startAgent(), store.startAgent()]);
  await expectRefusal('is for bank-*, and not for store-1');
  await applyInStore(expired.manifest);
  await expectRefusal(`${expired.id} expired at`);
  expect(await registered('')).toEqual([]);

  await applyInStore(good.manifest);
  await waitFor(async () => (await fleet.clusterState('store-1'))?.nodes.length === 2);
  expect(await registered('')).toMatchObject([
    { metadata: { labels: { tier: 'edge' } }, spec: { editNamespaces: ['default'] } },
  ]);
  expect(await fed('token', '--list')).toMatch(
    new RegExp(`^${good.id} +Spent +1/1 +\\S+Z +store-\\* +tier=edge$`, 'm'),
  );
  const { items } = await fleet.controlPlane.api.get(secretsPath);
  expect(items.flatMap(({ data }) => Object.values(data).map(atob)).join()).not.toContain(
    good.text.split('.')[1],
  );

  expect(await fed('token', '--revoke', good.id)).toMatch(/is revoked\.\n.*: store-1\n$/);
  await applyInStore(good.manifest);
  await Promise.all(store.agents.map((agent) => agent.stop()));
  await waitFor(async () => (await fleet.clusterState('store-1'))?.nodes.length === 0);
  await store.agent.start();
  await fleet.waitForState('store-1', 'Ready');
});

test('an unjoined cluster stays out until a token is issued after the unjoin', async () => {
  const before = await issue('store-*');
  await applyInStore(before.manifest);
  await fed('unjoin', 'store-1', '--yes');
  await expectRefusal(`has left the fleet since reusable token ${before.id}`);
  expect(await registered('')).toEqual([]);
  await applyInStore((await issue('store-*')).manifest);
  await fleet.waitForState('store-1', 'Ready');
});

test('twelve clusters that ask both replicas at once share five uses', async () => {
  const { text, id } = await issue('shop-*', '--max-uses=5');
  const names = Array.from({ length: 12 }, (_, index) => `shop-${index}`).sort();
  const answers = await Promise.all(
    names.map(async (name, index) => {
      const join = applicant(name);
      return await Promise.all([join(text, index % 2), join(text, (index + 1) % 2)]);
    }),
  );
  const joined = names.filter((_, index) => answers[index].includes('joined'));
  expect(joined).toHaveLength(5);
  expect(answers.flat().filter((answer) => answer !== 'joined')).toEqual(
    Array(14).fill(expect.stringContaining('is spent')),
  );
  expect((await registered('shop-')).map(({ metadata }) => metadata.name)).toEqual(joined);
  expect(await listed(id)).toMatchObject({ state: 'Spent', usedBy: joined });
});

test('a registered cluster, here one called "list", is joined only by its own token', async () => {
  const { text, id } = await issue('l*', '--labels=tier=edge');
  await fleet.controlPlane.api.post(memberClustersPath, {
    apiVersion: 'kubectl-fed.dev/v1alpha1',
    kind: 'MemberCluster',
    metadata: { name: 'list', labels: { tier: 'core' } },
  });
  const join = applicant('list');
  await waitFor(async () => {
    expect(await join(text)).toContain('list is already registered');
    return (await fleet.clusterState('list'))?.reason === 'TokenRejected';
  });
  const own = tokenIn(await fed('token', 'list'));
  await untilAnswer(() => join(own), 'joined');
  expect(await registered('list')).toMatchObject([{ metadata: { labels: { tier: 'core' } } }]);
  expect(await listed(id)).toMatchObject({ usedBy: [] });
});

test('removals while the hub is down are remembered, for clusters that another token enrolled', async () => {
  const { api } = fleet.controlPlane;
  const [used, unused] = await Promise.all([issue('kiosk-*'), issue('kiosk-*')]);
  const names = ['kiosk-unjoined', 'kiosk-deleted', 'kiosk-forced'];
  for (const name of names) expect(await applicant(name)(used.text)).toBe('joined');
  await Promise.all(fleet.hub.replicas.map((replica) => replica.stop('SIGKILL')));
  await fed('unjoin', 'kiosk-unjoined', '--yes');
  await api.patch(`${memberClustersPath}/kiosk-forced`, { metadata: { finalizers: null } });
  for (const name of ['kiosk-deleted', 'kiosk-forced']) await api.delete(`${memberClustersPath}/${name}`);
  await fleet.hub.start();
  replicas.pop();
  await waitFor(async () => (await registered('kiosk-')).length === 0);

  for (const name of names) {
    const cause = name === 'kiosk-forced' ? 'was deleted, but not unjoined' : 'has left the fleet';
    await untilAnswer(() => applicant(name, 'rebuilt')(unused.text), cause);
    await untilAnswer(() => applicant('kiosk-renamed', `uid-${name}`)(unused.text), cause);
  }
  expect(await registered('kiosk-')).toEqual([]);
  expect(await applicant('kiosk-new')(unused.text)).toBe('joined');
});

test('tokens survive an uninstall and come back whole from the documented backup, and a purge deletes them', async () => {
  const [backup] = [...readFileSync('docs/backup.md', 'utf8').matchAll(/```sh\n(.*?)```/gs)].map(
    ([, script]) => script,
  );
  const run = async (script: string) =>
    outputOf(
      await fleet.sandbox.run('sh', ['-ec', `cd "$HOME"\n${script}`], {
        env: { KUBECONFIG: fleet.kubeconfig },
      }),
      script,
    );
  const stored = async () =>
    (await fleet.controlPlane.api.get(secretsPath)).items
      .filter(({ type }) => type === 'kubectl-fed.dev/reusable-token')
      .map(({ metadata, data }) => [metadata.name, data]);
  const before = await stored();
  expect(before).toHaveLength(9);
  await run(backup);
  await fleet.hub.stop('SIGKILL');
  await fed('uninstall', '--yes');
  expect(await stored()).toEqual(before);
  // This keeps the namespace, which no controller would finish deleting here.
  await fleet.controlPlane.api.post(secretsPath, { metadata: { name: 'reusable-token-of-another-program' } });
  expect(await fleet.fed(['uninstall', '--purge', '--yes'])).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/did not make: Secret reusable-token-of-another-program\n/),
  });
  expect(await stored()).toEqual([]);
  // The first command complains of the namespace, which is still there.
  await run(`kubectl create -f fed-base.yaml 2>&1 | grep created
    kubectl wait --for=condition=Established crd/memberclusters.kubectl-fed.dev
    kubectl create -f fed-state.yaml`);
  expect(await stored()).toEqual(before);
});
