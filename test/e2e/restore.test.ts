import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { memberClustersPath, pluginPath } from '../../shared/api/names.ts';
import { Daemon } from '../fleet/daemon.ts';
import { outputOf } from '../fleet/sandbox.ts';
import { startFleet } from '../fleet/start-fleet.ts';
import { waitFor } from '../fleet/wait-for.ts';

const [, section] = readFileSync('docs/replicas.md', 'utf8').split('## Backup and restore');
const [backup, restore] = [...section!.matchAll(/```sh\n(.*?)```/gs)].map(([, script]) => script);

test('the documented backup, restored into an empty control plane, reconnects every agent', async () => {
  const names = ['eu-1', 'us-1'];
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, joinFlags: ['--interval', '1s'] })),
  });
  onTestFinished(() => fleet.stop());
  const { sandbox, hub, controlPlane: lost } = fleet;
  const run = async (script: string, KUBECONFIG: string) =>
    outputOf(await sandbox.run('sh', ['-ec', `cd "$HOME"\n${script}`], { env: { KUBECONFIG } }), script);
  const uidsIn = async ({ api }) =>
    (await api.get(memberClustersPath)).items.map(({ metadata }) => metadata.uid);

  const [plane, oldUids] = await Promise.all([
    fleet.startCluster({ name: 'new-plane', aggregation: true, controllers: false }),
    uidsIn(lost),
    run(backup, lost.kubeconfig),
  ]);
  await Promise.all([hub.stop('SIGKILL'), lost.apiServer.stop('SIGKILL')]);
  await run(restore, plane.kubeconfig);
  const { items } = await plane.api.get(memberClustersPath);
  expect(items.map(({ status }) => status?.state)).toEqual([undefined, undefined]);
  expect((await uidsIn(plane)).filter((uid) => oldUids.includes(uid))).toEqual([]);

  const kubeconfig = await plane.serviceAccountKubeconfig('fed-system', 'fed-hub');
  const args = [
    'hub',
    '--name=restored',
    `--kubeconfig=${kubeconfig.path}`,
    `--api-listen=127.0.0.1:${hub.apiPort}`,
    `--agent-listen=127.0.0.1:${hub.agentPort}`,
  ];
  await new Daemon(sandbox, { name: 'restored', command: 'fed-agent', args }).start();
  await waitFor(() => plane.api.get(`${pluginPath}/clusters`), {
    until: (list) => list.items.map(({ status }) => status.state).join() === 'Ready,Ready',
  });
  const read = await plane.kubectl(['fed', 'get', 'namespace', 'default', '-o', 'json']);
  expect([read.code, JSON.parse(read.stdout).items.length]).toEqual([0, 2]);
  // Each has only its first join in its log, so it came back with the key that it had.
  for (const name of names)
    expect(
      fleet
        .member(name)
        .agent.logs()
        .match(/joined the fleet/g),
    ).toHaveLength(1);
});
