import { queryPath } from '../../shared/api/names.ts';
import { Daemon } from './daemon.ts';
import { reservePort } from './reserve-port.ts';
import { outputOf } from './sandbox.ts';
import type { Cluster } from './start-cluster.ts';
import type { Lab } from './start-lab.ts';

export type Hub = Awaited<ReturnType<typeof startHub>>;

export interface HubOptions {
  initFlags?: string[];
  /** Added to `fed-agent hub`. */
  flags?: string[];
  env?: NodeJS.ProcessEnv;
}

/** Runs `kubectl fed init` and then a hub process. Each start waits until the control plane serves the hub's API. */
export async function startHub(lab: Lab, controlPlane: Cluster, options: HubOptions = {}) {
  const { initFlags = [], flags = [], env } = options;
  const apiPort = await reservePort(lab.sandbox);
  const agentPort = await reservePort(lab.sandbox);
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
  const daemon = new Daemon(lab.sandbox, {
    name: 'hub',
    command: 'fed-agent',
    args: [
      'hub',
      `--kubeconfig=${kubeconfig.path}`,
      `--api-listen=127.0.0.1:${apiPort}`,
      `--agent-listen=127.0.0.1:${agentPort}`,
      ...flags,
    ],
    env,
    // Passes only while the APIService is Available, and unlike that condition it cannot be out of date.
    ready: () => controlPlane.api.get(queryPath),
  });
  await daemon.start();
  return Object.assign(daemon, { apiPort, agentPort, relays, kubeconfig });
}
