import { pluginPath } from '../../../shared/api/endpoints.ts';
import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import { defaultIntervalMs } from '../../../shared/api/settings.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import { startBalancer } from '../../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../../harness/start-fleet.ts';
import type { Replica } from '../../harness/start-hub.ts';
import { startSwarm, type Swarm, type SwarmOptions } from '../../harness/start-swarm.ts';
import { waitFor } from '../../harness/wait-for.ts';

/** A fleet that has not settled in this time never will. */
const settleLimitMs = 600_000;
/** Node.js 24 sizes this by the memory that it sees. The hub's pod has 1 GiB, and the machine may have far more. */
const youngGeneration = '--max-semi-space-size=16';

/** A swarm of simulated members, and hub replicas that come and go as the pods of a Deployment do. */
export class Stage {
  readonly fleet: Fleet;
  readonly swarm: Swarm;
  readonly clusters: number;
  readonly podsEach: number;
  readonly intervalMs: number;
  /** The replicas that are endpoints of the Service, oldest first. */
  readonly replicas: Replica[] = [];

  private constructor(fleet: Fleet, swarm: Swarm, options: SwarmOptions) {
    this.fleet = fleet;
    this.swarm = swarm;
    this.clusters = options.clusters;
    this.podsEach = options.podsEach;
    this.intervalMs = options.intervalMs ?? defaultIntervalMs;
  }

  /** `env` is added to that of the replicas. */
  static async start(options: SwarmOptions, replicas: number, env?: NodeJS.ProcessEnv): Promise<Stage> {
    const hub = {
      startBalancer,
      env: { ...env, NODE_OPTIONS: `${youngGeneration} ${env?.NODE_OPTIONS ?? ''}` },
    };
    const fleet = await startFleet({ controlPlane: { controllers: false }, members: [], hub });
    try {
      // A hub that runs meanwhile would store one more status for every cluster.
      await fleet.hub.stop();
      await fleet.hub.balancers!.api.setTarget(fleet.hub.apiPort, false);
      const stage = new Stage(fleet, await startSwarm(fleet, options), options);
      const started = Array.from({ length: replicas }, (_, index) => fleet.hub.addReplica(`first-${index}`));
      stage.replicas.push(...(await Promise.all(started)));
      await stage.#route();
      return stage;
    } catch (error) {
      await fleet.stop();
      throw error;
    }
  }

  get detectionMs(): number {
    return timersFor(this.intervalMs).detectionMs;
  }

  /** Starts a replica, which becomes an endpoint once it is ready. */
  async add(): Promise<void> {
    const { hub } = this.fleet;
    this.replicas.push(await hub.addReplica(`hub-${hub.replicas.length}`));
    await this.#route();
  }

  /** Deletes a replica's pod: the signal and the change of endpoints happen together. */
  async remove(replica: Replica): Promise<void> {
    this.replicas.splice(this.replicas.indexOf(replica), 1);
    const { api } = this.fleet.hub.balancers!;
    await Promise.all([replica.stop(), this.#route(), api.setTarget(replica.apiPort, false)]);
  }

  /** Resolves once there are this many replicas, every cluster is Ready, and its last-known data is listed. */
  async settleWith(replicas: number): Promise<void> {
    while (this.replicas.length < replicas) await this.add();
    while (this.replicas.length > replicas) await this.remove(this.replicas[0]!);
    await this.waitForReady();
    // A tenth at first, as asking about them all takes the processor from the hub's lists.
    for (const clusters of ['*0', '*']) {
      await waitFor(() => this.fleet.fed(['get', 'jobs', '-A', '--cached', '--clusters', clusters]), {
        what: 'the last-known data of every cluster',
        until: ({ code }) => code === 0,
        timeoutMs: settleLimitMs,
        intervalMs: this.#pollMs,
      });
    }
  }

  /** Until every cluster is Ready and has been heard on both paths, since an inherited state proves nothing. */
  async waitForReady(): Promise<void> {
    const count = async () =>
      (await this.list()).filter(
        ({ status: { state, roundTripMs, heartbeatAgeMs } }) =>
          state === 'Ready' && roundTripMs !== undefined && heartbeatAgeMs !== undefined,
      ).length;
    await waitFor(count, {
      what: `${this.clusters} clusters to be Ready`,
      until: (seen) => seen === this.clusters,
      timeoutMs: settleLimitMs,
      intervalMs: this.#pollMs,
    });
  }

  async list(query = ''): Promise<LiveClusterList['items']> {
    return (await this.fleet.controlPlane.api.get(`${pluginPath}/clusters${query}`)).items;
  }

  /** Asking about a larger fleet takes more of the processor from the hub. */
  get #pollMs(): number {
    return Math.max(this.clusters, 250);
  }

  #route(): Promise<void> {
    return this.swarm.route(this.replicas.map(({ agentPort }) => agentPort));
  }
}
