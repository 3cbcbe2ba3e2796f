import { Daemon, type StartOptions } from './daemon.ts';
import type { Relay } from './relay.ts';
import type { RunResult } from './sandbox.ts';
import type { Cluster } from './start-cluster.ts';
import type { Hub } from './start-hub.ts';
import { type Interceptor, startInterceptor } from './start-interceptor.ts';
import type { Lab, LabClusterOptions } from './start-lab.ts';

export interface MemberOptions extends LabClusterOptions {
  labels?: Record<string, string>;
  joinFlags?: string[];
  /** Puts an `interceptor` between its agents and its API server. */
  intercept?: boolean;
}

/** An agent's three ways out: to the hub for the tunnel and for heartbeats, and to its own API server. */
export type Relays = Record<'tunnel' | 'heartbeat' | 'api', Relay>;

export interface Agent extends Daemon {
  nodeName: string;
  relays: Relays;
  kubeconfig: Awaited<ReturnType<Cluster['serviceAccountKubeconfig']>>;
}

export type Member = Awaited<ReturnType<typeof createMember>>;

interface Surroundings {
  lab: Lab;
  hub: Hub;
  fed: (args: string[]) => Promise<RunResult>;
}

/** Gives a cluster its routes to the hub. It is neither joined nor running an agent yet. */
export async function createMember(
  { lab, hub, fed }: Surroundings,
  cluster: Cluster,
  options: MemberOptions,
) {
  const { name, labels = {}, joinFlags = [], intercept = false } = options;
  const interceptor = intercept ? await startInterceptor(lab.sandbox, cluster) : undefined;
  const startRelays = async (): Promise<Relays> => ({
    tunnel: await lab.startRelay(hub.agentEntry),
    heartbeat: await lab.startRelay(hub.agentEntry),
    api: await lab.startRelay((interceptor ?? cluster).port),
  });
  const relays = await startRelays();
  const agents: Agent[] = [];
  let started = 0;

  return {
    ...cluster,
    /** The routes that `join` installs, which the first agent takes. */
    relays,
    agents,

    /** The first agent. */
    get agent(): Agent {
      if (!agents[0]) throw new Error(`${name} has no agent; call startAgent()`);
      return agents[0];
    },

    get interceptor(): Interceptor {
      if (!interceptor) throw new Error(`${name} has no interceptor; start it with \`intercept: true\``);
      return interceptor;
    },

    /** Runs `kubectl fed join`, under another name if `as` says so. A refusal is a result, not an error. */
    join({ as = name, flags = joinFlags }: { as?: string; flags?: string[] } = {}): Promise<RunResult> {
      const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
      const routes = ['--hub-url', relays.heartbeat.url, '--tunnel-url', relays.tunnel.url];
      const labelFlags = pairs.length > 0 ? ['--labels', pairs.join(',')] : [];
      return fed(['join', as, ...labelFlags, '--member-context', name, ...routes, ...flags]);
    },

    /** Starts an agent, by default on a new node, and does not wait for it to connect. Later ones get new relays. */
    async startAgent({ node, ...startOptions }: StartOptions & { node?: string } = {}): Promise<Agent> {
      const number = ++started;
      const nodeName = node ?? `node-${number}`;
      const own = number === 1 ? relays : await startRelays();
      const server = own.api.url;
      const kubeconfig = await cluster.serviceAccountKubeconfig('fed-agent', 'fed-member', { server });
      const daemon = new Daemon(lab.sandbox, {
        name: `${name}-agent-${number}`,
        command: 'fed-agent',
        args: ['member', `--kubeconfig=${kubeconfig.path}`, `--node-name=${nodeName}`],
        // A copy's stored settings name the original's relays.
        env:
          own === relays && !options.roots
            ? {}
            : { FED_HUB_URL: own.heartbeat.url, FED_TUNNEL_URL: own.tunnel.url },
      });
      const agent = Object.assign(daemon, { nodeName, relays: own, kubeconfig });
      agents.push(agent);
      await agent.start(startOptions);
      return agent;
    },

    /** Ends the faults on all its relays and in its interceptor. Stopped agents stay stopped. */
    async heal(): Promise<void> {
      if (interceptor) interceptor.handler = undefined;
      const all = new Set(
        [relays, ...agents.map((agent) => agent.relays)].flatMap((set) => Object.values(set)),
      );
      await Promise.all([...all].map((relay) => relay.heal()));
    },
  };
}
