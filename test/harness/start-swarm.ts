import { generateKeyPairSync } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import pLimit from 'p-limit';
import { apiVersion, hub, revokeFinalizer } from '../../shared/api/names.ts';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { Daemon } from './daemon.ts';
import { dataPath, memberClustersPath } from './paths.ts';
import { reservePort } from './reserve-port.ts';
import type { Fleet } from './start-fleet.ts';

export interface SwarmOptions {
  /** They are named `member-0` and so on. */
  clusters: number;
  podsEach: number;
  agentsEach?: number;
  intervalMs?: number;
}

/** A tunnel as its socket saw it. The times are wall times. */
export interface TunnelRecord {
  cluster: string;
  /** The agents' port of the replica where it landed. */
  port: number;
  openedAt: number;
  closedAt?: number;
}

export interface SwarmStats {
  /** Every tunnel so far, oldest first. */
  tunnels: TunnelRecord[];
  /** The longest turn of the swarm's event loop since the last call. */
  longestDelayMs: number;
}

export type Swarm = Awaited<ReturnType<typeof startSwarm>>;

/** Registers simulated members as if they had joined, and runs their agents in one process from the first `route`. */
export async function startSwarm(fleet: Fleet, options: SwarmOptions) {
  const { sandbox, controlPlane } = fleet;
  const { clusters, podsEach: pods, agentsEach = 1, intervalMs = defaultIntervalMs } = options;
  const names = Array.from({ length: clusters }, (_, index) => `member-${index}`);
  const members = await pLimit(32).map(names, async (name) => {
    const key = await enrol(fleet, name, intervalMs);
    return Array.from({ length: agentsEach }, (_, index) => ({ name, key, node: `node-${index + 1}` }));
  });
  const ca = (await controlPlane.api.get(dataPath('configmaps', hub.namespace, hub.ca))).data['ca.crt'];
  const controlPort = await reservePort(sandbox);
  const control = `http://127.0.0.1:${controlPort}`;
  // Bundled as the product is, since code that tsx loads runs slower.
  const program = sandbox.path('swarm.mjs');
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
  const settings = JSON.stringify({ agents: members.flat(), pods, intervalMs, ca, controlPort });
  const swarm: Daemon = new Daemon(sandbox, {
    name: 'swarm',
    command: 'node',
    // A heap sized for one agent would make the collector most of this process's work.
    args: [
      '--max-semi-space-size=128',
      '--max-old-space-size=8192',
      program,
      sandbox.write('swarm.json', settings),
    ],
    ready: () => swarm.logs().includes('listening'),
  });
  await swarm.start();
  return Object.assign(swarm, {
    /** Sets the loopback ports over which new connections are spread, as the endpoints of a Service. */
    async route(ports: number[]): Promise<void> {
      await fetch(control, { method: 'PUT', body: JSON.stringify(ports) });
    },
    takeStats: async () => (await (await fetch(control)).json()) as SwarmStats,
  });
}

/** Returns the member's private key. */
async function enrol({ controlPlane: { api } }: Fleet, name: string, intervalMs: number): Promise<string> {
  const { publicKey, privateKey } = generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  await api.post(dataPath('secrets', hub.namespace), {
    metadata: { name: hub.enrolment(name) },
    stringData: { publicKey, clusterUID: name },
  });
  await api.post(memberClustersPath, {
    apiVersion,
    kind: 'MemberCluster',
    metadata: { name, finalizers: [revokeFinalizer] },
    spec: intervalMs === defaultIntervalMs ? {} : { interval: `${intervalMs / 1000}s` },
  });
  return privateKey;
}
