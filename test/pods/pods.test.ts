/**
 * One cluster is control plane and member, and goes from its install to its removal. Under emulation a pod that starts
 * can starve those beside it, so every read is repeated until it gives the end state.
 */
import { afterAll, afterEach, assert, expect, test } from 'vitest';
import { type RunResult, Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';
import { namespace, openCluster } from './open-cluster.ts';
import { commandOf } from './run-attached.ts';

const { PODS_CONTEXT: context, PODS_IMAGE: image, PODS_SPARE_NODES: spares = '[]' } = process.env;
if (!context || !image) throw new Error('start these tests with `npm run test:pods`');

/** The lab's machines that may be switched off. */
const spareNodes: { name: string; pid: number }[] = JSON.parse(spares);

const sandbox = new Sandbox();
const { run, kubectl, get, fed, findInstalled } = openCluster(sandbox, context);

const hub = { namespace: 'fed-system', workload: 'deployment/fed-hub' };
const agent = { namespace: 'fed-agent', workload: 'daemonset/fed-agent' };
type Part = typeof hub;

const limitSeconds = 360;
const timeout = `--timeout=${limitSeconds}s`;

interface Pod {
  metadata: { name: string; deletionTimestamp?: string };
  spec: { nodeName: string };
  status: { containerStatuses?: { lastState: { terminated?: { exitCode: number; reason: string } } }[] };
}

const podsOf = async (part: Part): Promise<Pod[]> => (await get('pods', '-n', part.namespace)).items;
const namesOf = (pods: Pod[]) => pods.map(({ metadata }) => metadata.name);

/** Repeats assertions until they hold. */
const eventually = (check: () => Promise<void>) =>
  waitFor(check, {
    what: 'the end state',
    until: () => true,
    timeoutMs: limitSeconds * 1000,
    intervalMs: 2000,
  });

/** Returns the output, and shows all of it on a failure. */
function expectSuccess({ code, stdout, stderr }: RunResult): string {
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

/** A live read passes through the API server, kube-proxy, the hub, the tunnel and the agent. */
const expectServing = () =>
  eventually(async () => {
    const list = JSON.parse(expectSuccess(await fed('get', 'pods', '-n', namespace, '-o', 'json')));
    expect(list).toMatchObject({
      items: [{ metadata: { name: 'web' }, status: { phase: 'Running' } }],
      coverage: { complete: true, clusters: [{ name: 'self', state: 'fresh' }] },
    });
  });

const expectReplicas = () =>
  eventually(async () => {
    const { items } = JSON.parse(expectSuccess(await fed('hubs', '-o', 'json')));
    // `hubs` has exited 0, so a store that was tried has no problem.
    const healthy = { state: 'Ready', store: { kind: 'directory', isChecked: true } };
    expect(items).toMatchObject([healthy, healthy]);
  });

/** A pod that has crashed is restarted, and would pass every other check. A probe's kill is a matter of timing. */
async function expectNoCrash(part: Part): Promise<void> {
  const statuses = (await podsOf(part)).flatMap(({ status }) => status.containerStatuses ?? []);
  const ends = statuses.flatMap(({ lastState }) => lastState.terminated ?? []);
  expect(ends.filter(({ exitCode, reason }) => exitCode === 1 || reason === 'OOMKilled')).toEqual([]);
}

afterEach(async ({ task }) => {
  if (task.result?.state !== 'fail') return;
  const show = async (...args: string[]) => {
    const { stdout, stderr } = await run([`--context=${context}`, '--request-timeout=15s', ...args]);
    console.error(`$ kubectl ${args.join(' ')}\n${stdout}${stderr}`);
  };
  for (const part of [hub, agent]) {
    await show('get', 'pods,events', '-n', part.namespace);
    await show('logs', '-n', part.namespace, '-l', 'app.kubernetes.io/name', '--prefix', '--tail=40');
  }
});

afterAll(() => sandbox.stop());

test('init returns once two replicas of the hub serve', async () => {
  expectSuccess(await fed('init', '--image', image, timeout));
  expect((await get(hub.workload, '-n', hub.namespace)).status).toMatchObject({ readyReplicas: 2 });
  await expectReplicas();
});

test('join starts an agent that reaches the hub through its Service, and get reads through it', async () => {
  await kubectl(['create', 'namespace', namespace]);
  await eventually(() => get('serviceaccount/default', '-n', namespace));
  // The product's image has a shell, so the workload needs no other.
  const command = ['sh', '-c', 'echo "hello from $HOSTNAME"; exec sleep 86400'];
  const spec = {
    containers: [{ name: 'app', image, command }],
    terminationGracePeriodSeconds: 1,
    ...(spareNodes.length > 0 && { nodeName: 'node-1' }),
  };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web', namespace }, spec };
  await kubectl(['create', '-f', '-'], JSON.stringify(pod));

  expectSuccess(await fed('join', 'self', '--member-context', context, '--edit-namespaces', namespace));
  await kubectl(['rollout', 'status', agent.workload, '-n', agent.namespace, timeout]);
  await expectServing();
});

test('diagnose finds no fault, from outside or from within the pod', async () => {
  await eventually(async () => expect(expectSuccess(await fed('diagnose', 'self'))).not.toContain('✗'));
  const inPod = ['exec', '-n', agent.namespace, agent.workload, '--', 'fed-agent', 'diagnose'];
  await eventually(async () => expect(await kubectl(inPod)).toContain('✓'));
});

test("logs prints what the container wrote, from the kubelet's file", async () => {
  await eventually(async () =>
    expect(expectSuccess(await fed('logs', 'web', '-n', namespace))).toBe('[self/web/app] hello from web\n'),
  );
});

test("exec through the tunnel carries the command's input, output and exit code", async () => {
  await eventually(async () => {
    const kubeconfig = sandbox.write('fleet.yaml', expectSuccess(await fed('kubeconfig', 'self')));
    const script = 'read word; echo "$word in $HOSTNAME"; exit 7';
    const exec = ['exec', '-i', '-n', namespace, 'web', '--', 'sh', '-c', script];
    const result = await run([`--kubeconfig=${kubeconfig}`, '--context=self', ...exec], 'typed\n');
    expect(result).toMatchObject({ code: 7, stdout: 'typed in web\n' });
  });
});

test('these checks refuse a cluster that has an install', async () => {
  const [program, ...args] = commandOf('main.ts');
  const again = await sandbox.run(program, [...args, '--context', context, '--image', image], {
    env: process.env,
  });
  expect(again).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^error: .* already has .*\n$/),
  });
});

test('an upgrade to an image that cannot be pulled fails, and leaves the replicas and the settings', async () => {
  const readSettings = async () => (await get('configmap/fed-hub', '-n', hub.namespace)).data;
  const [settings, replicas] = [await readSettings(), namesOf(await podsOf(hub))];
  expect(Object.values(settings)).toContain(image);

  // No name under .invalid resolves, so the node reaches no registry.
  const upgrade = await fed('init', '--image', 'registry.invalid/kubectl-fed:none', '--timeout=20s');
  const outcome = 'rolled back, the settings are unchanged, and the old replicas still serve';
  expect(upgrade).toMatchObject({ code: 1, stderr: expect.stringContaining(outcome) });
  expect(await readSettings()).toEqual(settings);
  await eventually(async () => expect(namesOf(await podsOf(hub))).toEqual(replicas));
  await expectServing();
});

test.for([
  { name: 'agent', part: agent },
  { name: 'hub', part: hub },
])(
  'a rollout replaces every pod of the $name, under a user that the image does not know',
  async ({ part }) => {
    // OpenShift gives each namespace a range of such IDs, with the group 0.
    const securityContext = { runAsUser: 1_000_680_000, runAsGroup: 0, fsGroup: 1_000_680_000 };
    const patch = JSON.stringify({ spec: { template: { spec: { securityContext } } } });
    await expectNoCrash(part);
    const old = namesOf(await podsOf(part));
    await kubectl(['patch', part.workload, '-n', part.namespace, '--patch', patch]);
    await kubectl(['rollout', 'status', part.workload, '-n', part.namespace, timeout]);

    await eventually(async () => {
      const now = namesOf(await podsOf(part));
      expect(now).toHaveLength(old.length);
      expect(now.filter((name) => old.includes(name))).toEqual([]);
    });
    expect(await kubectl(['exec', '-n', part.namespace, part.workload, '--', 'id', '-u'])).toBe(
      '1000680000\n',
    );
    await expectReplicas();
    await expectServing();
    await expectNoCrash(part);
  },
);

test.for(spareNodes)(
  'the fleet outlives the loss of a node that has a replica and an agent',
  async ({ name: node, pid }) => {
    const nodesOf = async (part: Part) => (await podsOf(part)).map(({ spec }) => spec.nodeName);
    for (const part of [hub, agent]) expect((await nodesOf(part)).toSorted()).toEqual(['node-1', node]);

    process.kill(pid, 'SIGKILL');
    await expectServing();

    // As a cloud's controller does when a machine is gone.
    await kubectl(['delete', 'node', node]);
    await eventually(async () => expect(await nodesOf(hub)).toEqual(['node-1', 'node-1']));
    await expectReplicas();
    await expectServing();
  },
);

test('uninstall and the commands for the agent leave nothing but the workload', async () => {
  expectSuccess(await fed('uninstall', '--purge', '--yes', timeout));
  const rights = 'clusterrolebindings,clusterroles,rolebindings';
  await kubectl(['delete', rights, '-A', '-l', 'app.kubernetes.io/name=fed-agent']);
  await kubectl(['delete', 'namespace', agent.namespace, '--wait=false']);
  await eventually(async () => expect(await findInstalled()).toEqual([`namespace/${namespace}`]));
  expect((await get('pod/web', '-n', namespace)).status.phase).toBe('Running');

  // A dead APIService would stall this.
  await kubectl(['delete', 'namespace', namespace, timeout]);
});
