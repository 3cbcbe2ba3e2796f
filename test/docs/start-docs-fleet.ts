import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { appsPath, createPlacement, markReady, workload } from '../e2e/support/placements.ts';
import { profileDefinition } from '../e2e/support/profile-definition.ts';
import type { Api } from '../harness/create-api.ts';
import { definitionsPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startMetrics } from '../harness/start-metrics.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';
import { startShell } from './start-shell.ts';

export type DocsFleet = Awaited<ReturnType<typeof startDocsFleet>>;

/** All that an example can run beside the product, so that none reaches a registry or a cloud. */
const tools = ['bash', 'jq'];

const deployments = appsPath('shop');

function web(image: string) {
  const deployment = workload(3);
  deployment.spec.template.spec.containers[0].image = image;
  return deployment;
}
const manifests = [web('web:1.5'), { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'web' } }];

/** The fleet that the docs speak of: eu-1, eu-2 and us-1, with pods in `shop`, and the contexts prod-eu and prod-us. */
export async function startDocsFleet() {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: Object.entries({ 'eu-1': 'prod', 'eu-2': 'staging', 'us-1': 'prod' }).map(([name, env]) => ({
      name,
      labels: { env },
      controllers: false,
    })),
  });
  try {
    return await furnish(fleet);
  } catch (error) {
    await fleet.stop();
    throw error;
  }
}

async function furnish(fleet: Fleet) {
  const { sandbox, controlPlane } = fleet;
  const members = [...fleet.members.values()];
  await Promise.all([
    controlPlane.api.post(definitionsPath, profileDefinition),
    ...members.map(async (member) => {
      const pod = await member.runPod({ name: 'web-0', namespace: 'shop', labels: { app: 'web' } });
      await startMetrics(sandbox, member);
      pod.log().append(`GET /cart ${member.name === 'us-1' ? 503 : 200}`);
    }),
    fleet
      .member('us-1')
      .createPods({ namespace: 'shop', app: 'checkout', count: 1, status: 'CrashLoopBackOff' }),
  ]);

  const contextOf = (name: string, as = name) => ({ ...fleet.member(name).contextOf('admin'), name: as });
  const KUBECONFIG = writeKubeconfig(sandbox, 'docs.kubeconfig', [
    controlPlane.contextOf('admin'),
    ...members.map(({ name }) => contextOf(name)),
    contextOf('eu-1', 'prod-eu'),
    contextOf('us-1', 'prod-us'),
  ]);
  for (const tool of tools) {
    const found = await sandbox.run('sh', ['-c', `command -v ${tool}`]);
    symlinkSync(
      outputOf(found, `looking for ${tool}, which the examples use,`).trim(),
      sandbox.path(`bin/${tool}`),
    );
  }
  const placeholders = {
    IMAGE: 'registry.example/kubectl-fed:1',
    URL: fleet.hub.relays.agents.url,
    MEMBER: 'eu-1',
  };

  const stopping = new AbortController();
  const controlling = (async () => {
    while (!stopping.signal.aborted)
      await Promise.all([...members.map(({ api }) => control(api)), sleep(300)]);
  })();

  return {
    ...fleet,

    fillIn: (command: string) =>
      command.replaceAll(/\b[A-Z]+\b/g, (word) => placeholders[word as keyof typeof placeholders] ?? word),

    /** In a folder of its own, which holds `web.yaml` and the folders of a GitOps repository. */
    startShell(folder: string) {
      const cwd = dirname(sandbox.path(`examples/${folder}/web.yaml`));
      writeFileSync(join(cwd, 'web.yaml'), manifests.map((object) => stringify(object)).join('---\n'));
      for (const name of ['control-plane', 'eu-1']) mkdirSync(join(cwd, name));
      return startShell(sandbox, cwd, { KUBECONFIG, PATH: sandbox.bin });
    },

    /** Runs `web` everywhere: by a Placement in eu-1 and us-1, and an older one by hand in eu-2. */
    async deployWeb() {
      await createPlacement(controlPlane.api, 'shop', 'web', {
        manifests,
        clusters: { names: ['eu-1', 'us-1'] },
      });
      await fleet.member('eu-2').api.post(deployments, web('web:1.4'));
      for (const { api } of members)
        await waitFor(async () => (await api.get(`${deployments}/web`)).status.availableReplicas);
    },

    async stop() {
      stopping.abort();
      await controlling.finally(() => fleet.stop());
    },
  };
}

/** Does what the examples wait for of a member's controllers and kubelets. */
async function control(api: Api) {
  for (const item of (await api.get(deployments)).items) await markReady(api, deployments, item);
  const { items } = await api.get('/api/v1/namespaces?fieldSelector=status.phase=Terminating');
  for (const item of items)
    await api.request('PUT', `/api/v1/namespaces/${item.metadata.name}/finalize`, { ...item, spec: {} });
}
