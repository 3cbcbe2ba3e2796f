/**
 * The first process in the lab's namespaces, which main.ts makes: lab.ts FOLDER IMAGES NODES. It starts a cluster, and
 * then checks it with the command that a user would give for their own.
 */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { findBinaries } from '../harness/find-binaries.ts';
import { Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';
import { images } from './build-images.ts';
import { createNetwork } from './network.ts';
import { kubernetesVersion } from './programs.ts';
import { commandOf, runAttached } from './run-attached.ts';
import { startControlPlane } from './start-control-plane.ts';
import { startNode } from './start-node.ts';

const [parent, imagesDir, count] = process.argv.slice(2) as [string, string, string];
const numbers = Array.from({ length: Number(count) }, (_, index) => index + 1);
const processors = Math.min(4, Math.ceil(availableParallelism() / numbers.length));

const sandbox = new Sandbox(join(parent, 'lab-'));
try {
  await createNetwork(sandbox, numbers);
  const binaries = await findBinaries({ version: kubernetesVersion });
  sandbox.link('kubectl', binaries.kubectl);
  const controlPlane = await startControlPlane(sandbox, binaries);
  const nodes = await Promise.all(
    numbers.map((number) => {
      const others = numbers.filter((other) => other !== number);
      return startNode(sandbox, binaries, controlPlane, { number, others, processors, imagesDir });
    }),
  );
  const daemons = [...controlPlane.daemons, ...nodes.map(({ machine }) => machine)];
  try {
    for (const { name, machine } of nodes) {
      // The controllers take the last taint off a node once it is ready.
      const isReady = async () => !(await controlPlane.api.get(`/api/v1/nodes/${name}`)).spec.taints;
      const until = async () => machine.pid === undefined || (await isReady());
      await waitFor(until, { what: `${name} to be ready`, timeoutMs: 600_000, intervalMs: 1000 });
      if (machine.pid === undefined) throw new Error(`${name} has stopped`);
      console.log(`${name} is ready.`);
    }
    const spares = nodes.slice(1).map(({ name, machine }) => ({ name, pid: machine.pid }));
    process.exitCode = await runAttached(
      sandbox,
      [...commandOf('main.ts'), '--context', controlPlane.context, '--image', images.product],
      { KUBECONFIG: controlPlane.kubeconfig, PODS_SPARE_NODES: JSON.stringify(spares) },
    );
  } finally {
    if (process.exitCode !== 0)
      for (const daemon of daemons) console.error(`\n==> ${daemon.logFile}\n${daemon.tail(30)}`);
  }
} finally {
  await sandbox.stop();
}
