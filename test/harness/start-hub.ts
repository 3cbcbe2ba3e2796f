import { rmSync } from 'node:fs';
import { queryPath } from '../../shared/api/endpoints.ts';
import { Daemon } from './daemon.ts';
import { reservePort } from './reserve-port.ts';
import { outputOf, type Sandbox } from './sandbox.ts';
import type { Balancer } from './start-balancer.ts';
import type { Cluster } from './start-cluster.ts';
import type { Lab } from './start-lab.ts';

export type Hub = Awaited<ReturnType<typeof startHub>>;

export type Replica = Daemon & {
  name: string;
  apiPort: number;
  agentPort: number;
  /** Its `--data-dir`, which a restart keeps. */
  dataDir: string;
  /** Deletes its files, as the end of a pod does. Call it while the replica is stopped. */
  loseData(): void;
  /** Restarts it without its files, so that it lists every member again instead of resuming. */
  restartEmpty(signal?: NodeJS.Signals): Promise<void>;
};

export interface HubOptions {
  /** Puts load balancers in front of it, so that replicas can be added. */
  startBalancer?: (sandbox: Sandbox) => Promise<Balancer>;
  initFlags?: string[];
  /** Added to `fed-agent hub`. */
  flags?: string[];
  env?: NodeJS.ProcessEnv;
}

/** Runs `kubectl fed init` and then a hub process. Each start waits until the control plane serves the hub's API. */
export async function startHub(lab: Lab, controlPlane: Cluster, options: HubOptions = {}) {
  const { initFlags = [], flags = [], env, startBalancer } = options;
  const balancers = startBalancer
    ? { api: await startBalancer(lab.sandbox), agents: await startBalancer(lab.sandbox) }
    : undefined;
  const reservePorts = async () => ({
    apiPort: await reservePort(lab.sandbox),
    agentPort: await reservePort(lab.sandbox),
  });
  const first = await reservePorts();
  const apiPort = balancers?.api.port ?? first.apiPort;
  const agentPort = balancers?.agents.port ?? first.agentPort;
  const relays = {
    /** From the control plane to the hub: users' queries. */
    api: await lab.startRelay(apiPort),
    /** From the hub to the control plane: access reviews and stored state. */
    controlPlane: await lab.startRelay(controlPlane.port),
    /** The URL given to `init`. Only an agent that was joined without routes of its own uses it. */
    agents: await lab.startRelay(agentPort),
  };

  const init = ['init', '--external-hub', `localhost:${relays.api.port}`, '--hub-url', relays.agents.url];
  outputOf(await controlPlane.kubectl(['fed', ...init, ...initFlags]), 'kubectl fed init');

  const server = relays.controlPlane.url;
  const kubeconfig = await controlPlane.serviceAccountKubeconfig('fed-system', 'fed-hub', { server });
  const replicas: Replica[] = [];
  async function startReplica(
    name: string,
    ports: typeof first,
    ready: (daemon: Daemon) => unknown,
    own: Pick<HubOptions, 'flags' | 'env'> = {},
  ) {
    const dataDir = lab.sandbox.path(`data/${name}-${ports.apiPort}`);
    const daemon: Daemon = new Daemon(lab.sandbox, {
      name,
      command: 'fed-agent',
      args: [
        'hub',
        `--name=${name}`,
        `--kubeconfig=${kubeconfig.path}`,
        `--api-listen=127.0.0.1:${ports.apiPort}`,
        `--agent-listen=127.0.0.1:${ports.agentPort}`,
        ...flags,
        ...(own.flags ?? []),
      ],
      // Version 0.1.0 has no --data-dir, and ignores the variable.
      env: { FED_DATA_DIR: dataDir, ...env, ...own.env },
      ready: () => ready(daemon),
    });
    const loseData = () => rmSync(dataDir, { recursive: true, force: true });
    async function restartEmpty(signal?: NodeJS.Signals): Promise<void> {
      await daemon.stop(signal);
      loseData();
      await daemon.start();
    }
    const replica = Object.assign(daemon, { name, ...ports, dataDir, loseData, restartEmpty });
    replicas.push(replica);
    await balancers?.api.setTarget(ports.apiPort, true);
    await balancers?.agents.setTarget(ports.agentPort, true);
    await daemon.start();
    return replica;
  }
  // Passes only while the APIService is Available, and unlike that condition it cannot be out of date.
  const hub = await startReplica('hub', first, () => controlPlane.api.get(queryPath));
  return Object.assign(hub, {
    /** Where agents reach it, or its balancer. */
    agentEntry: agentPort,
    relays,
    kubeconfig,
    balancers,
    /** Every one that was started, this first one included. */
    replicas,
    addReplica: async (name: string, own?: Pick<HubOptions, 'flags' | 'env'>) =>
      startReplica(
        name,
        await reservePorts(),
        (daemon) => daemon.logs().includes('the hub is listening'),
        own,
      ),
  });
}
