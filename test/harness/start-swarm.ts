import { generateKeyPairSync } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import pLimit from 'p-limit';
import { apiVersion, hub, revokeFinalizer } from '../../shared/api/names.ts';
import { Daemon } from './daemon.ts';
import { dataPath, memberClustersPath } from './paths.ts';
import type { Fleet } from './start-fleet.ts';

/** Registers simulated members as if they had joined, and runs their agents in one process. */
export async function startSwarm(
  fleet: Fleet,
  prefix: string,
  count: number,
  pods: number,
  agentsEach = 1,
): Promise<Daemon> {
  const { api } = fleet.controlPlane;
  const names = Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
  const members = await pLimit(8).map(names, async (name) => {
    const { publicKey, privateKey: key } = generateKeyPairSync('ec', {
      namedCurve: 'P-256',
      publicKeyEncoding: { type: 'spki', format: 'pem' },
      privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    });
    const stringData = { publicKey, clusterUID: name };
    await api.post(dataPath('secrets', hub.namespace), {
      metadata: { name: hub.enrolment(name) },
      stringData,
    });
    const metadata = { name, finalizers: [revokeFinalizer] };
    await api.post(memberClustersPath, { apiVersion, kind: 'MemberCluster', metadata, spec: {} });
    return Array.from({ length: agentsEach }, (_, index) => ({ name, key, node: `node-${index + 1}` }));
  });
  const ca = (await api.get(dataPath('configmaps', hub.namespace, hub.ca))).data['ca.crt'];
  // Past the relays, which live in this process and would be the bottleneck.
  const url = `https://localhost:${fleet.hub.agentEntry}`;
  // Bundled as the product is, since code that tsx loads runs slower.
  const program = fleet.sandbox.path(`swarm-${prefix}.mjs`);
  await build({
    entryPoints: [fileURLToPath(new URL('swarm.ts', import.meta.url))],
    outfile: program,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    banner: {
      js: "import { createRequire as load } from 'node:module'; const require = load(import.meta.url);",
    },
  });
  const swarm: Daemon = new Daemon(fleet.sandbox, {
    name: `swarm-${prefix}`,
    command: 'node',
    // A young generation sized for one agent would make the collector most of this process's work.
    args: [
      '--max-semi-space-size=128',
      program,
      fleet.sandbox.write(`swarm-${prefix}.json`, JSON.stringify({ agents: members.flat(), pods, url, ca })),
    ],
    ready: () => swarm.logs().includes('started'),
  });
  await swarm.start();
  return swarm;
}
