/**
 * Hub replicas made of the real parts, on a manual clock. Only the control plane and the network are in memory. Each
 * replica's clock has an origin of its own, as in real processes.
 */
import { createServer } from 'node:http';
import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';
import { ClusterRegistry } from '../../../agent/hub/clusters/index.ts';
import { LinkHost } from '../../../agent/hub/links/index.ts';
import { createPeerServer, Gossip, Membership, Peers } from '../../../agent/hub/peers/index.ts';
import { rankReplicas } from '../../../agent/hub/peers/membership.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { type Clock, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { fakeApi } from './fake-api.ts';
import { ManualClock } from './manual-clock.ts';
import { Gate, socketPair } from './wire.ts';

/** Leases with conditional writes, and MemberClusters. Both can be watched. */
export class ControlPlane {
  readonly #objects = { leases: new Map(), memberclusters: new Map() };
  readonly #watches = new Set<{ kind: string; body: PassThrough }>();
  #version = 0;

  /** The stored MemberCluster. */
  get(name: string) {
    return this.#objects.memberclusters.get(name);
  }

  save(kind: 'leases' | 'memberclusters', object, type = 'MODIFIED') {
    const { name, uid = name } = object.metadata;
    const stored = {
      ...object,
      metadata: { ...object.metadata, uid, resourceVersion: `${++this.#version}` },
    };
    if (type === 'DELETED') this.#objects[kind].delete(name);
    else this.#objects[kind].set(name, stored);
    for (const watch of this.#watches)
      if (watch.kind === kind) watch.body.write(`${JSON.stringify({ type, object: stored })}\n`);
    return stored;
  }

  /** The watches of MemberClusters that are open now stay open, and deliver nothing more. */
  silenceWatches() {
    for (const watch of this.#watches) if (watch.kind === 'memberclusters') this.#watches.delete(watch);
  }

  client(isCut = () => false) {
    const kindOf = (path: string) => (path.includes('/leases') ? 'leases' : 'memberclusters');
    const api = fakeApi(({ method = 'GET', path, body }) => {
      if (isCut()) throw new FedError('Unreachable', 'the control plane is away');
      const kind = kindOf(path);
      if (method === 'GET')
        return {
          metadata: { resourceVersion: `${this.#version}` },
          items: [...this.#objects[kind].values()],
        };
      const stored = this.#objects[kind].get(body.metadata?.name ?? path.split('/').at(-1));
      if ((body.metadata ?? body.preconditions).resourceVersion !== stored?.metadata.resourceVersion)
        throw new FedError('Conflict', 'it has changed');
      return method === 'DELETE' ? this.save(kind, stored, 'DELETED') : this.save(kind, body);
    });
    api.request = async ({ path, signal }) => {
      const body = new PassThrough().on('error', () => {});
      signal.addEventListener('abort', () => body.destroy(signal.reason));
      this.#watches.add({ kind: kindOf(path), body });
      return { status: 200, headers: {}, body };
    };
    return api;
  }
}

/** Puts a replica together as the hub does. It takes its share once `join` is called. */
export function assembleReplica(
  name: string,
  api,
  runtime: Runtime,
  { instanceId = name, tls = () => ({}) } = {},
) {
  const self = { name, instanceId, address: `${name}.invalid:1`, version: '1', draining: false };
  const membership = new Membership(self, api, runtime);
  const loop = new LoopDelay(runtime.clock, runtime.signal);
  const peers = new Peers(membership, tls, loop.deadlines, runtime);
  const load = () => ({ tunnels: host.needed.size, isOverloaded: loop.isOverloaded || replica.isOverloaded });
  const gossip = new Gossip(peers, load, runtime);
  const host = new LinkHost(peers, gossip);
  const recordEvent = async () => {};
  const registry = new ClusterRegistry({ peers, gossip, host, recordEvent }, runtime);
  const replica = {
    name,
    runtime,
    membership,
    loop,
    peers,
    gossip,
    host,
    registry,
    /** Makes it count as overloaded, though its timers are on time. */
    isOverloaded: false,
    entry: (cluster = 'eu-1') => registry.withLeaving.get(cluster)!,
    health: (cluster?: string) => replica.entry(cluster).health,
    /** The state and the reason that users see. */
    shows(cluster?: string) {
      const { state, reason } = replica.health(cluster).liveStatus;
      return `${state} ${reason}`;
    },
    async join() {
      await membership.load();
      await registry.load(api);
      void membership.run(() => gossip.catchUp(), runtime.signal);
      await membership.changes.until(() => membership.hasJoined, runtime.signal);
    },
  };
  return replica;
}

export type LabReplica = Awaited<ReturnType<HubLab['start']>>;

export class HubLab {
  readonly clock = new ManualClock();
  readonly controlPlane = new ControlPlane();
  readonly life = new Scope();
  readonly #listeners = new Map<string, (socket) => void>();
  readonly #connections = new Set<{ names: string[]; ends }>();
  readonly #processes = new Map<string, Gate>();
  readonly #routes = new Map<string, Gate>();
  readonly #wallOriginMs = Date.now();
  #started = 0;

  /** A cluster is a name, or a MemberCluster. The wall clock keeps step with the manual one. */
  constructor(clusters: (string | object)[] = ['eu-1']) {
    vi.useFakeTimers({ toFake: ['Date'], now: this.#wallOriginMs });
    this.clock.onMove = (now) => vi.setSystemTime(this.#wallOriginMs + now);
    onTestFinished(() => {
      this.life.abort();
      vi.useRealTimers();
    });
    for (const cluster of clusters) this.addCluster(cluster);
  }

  addCluster(cluster: string | object) {
    const object = typeof cluster === 'string' ? { metadata: { name: cluster } } : cluster;
    return this.controlPlane.save('memberclusters', { spec: {}, ...object });
  }

  /** The traffic from one replica to another. It waits in a buffer while this is closed. */
  route(from: string, to: string): Gate {
    const key = `${from} ${to}`;
    if (!this.#routes.has(key)) this.#routes.set(key, new Gate());
    return this.#routes.get(key)!;
  }

  /** Cuts the open connections of a replica to the others. */
  cut(name: string) {
    for (const { names, ends } of this.#connections)
      if (names.includes(name)) ends.forEach((end) => end.destroy());
  }

  /** Starts these replicas, and returns them in the order in which they would own `eu-1`. */
  async startRanked(count: number, prepare?: (replica) => void): Promise<LabReplica[]> {
    const names = Array.from({ length: count }, (_, index) => ({ name: `hub-${index}` }));
    const replicas = [];
    for (const { name } of rankReplicas(names, 'eu-1')) replicas.push(await this.start(name, prepare));
    // A replica that joins is unknown to the others for a moment, so its first batches may be a period late.
    await this.clock.advance(1000);
    return replicas;
  }

  /** `prepare` may add topics, services and hooks before the replica joins. */
  async start(name = 'hub', prepare?: (replica) => void) {
    const [life, gate, originMs] = [new Scope(this.life.signal), new Gate(), this.#started++ * 1_000_000];
    const clock: Clock = {
      now: () => this.clock.now() + originMs,
      after: (ms, call) => {
        let isDue = true;
        const cancel = this.clock.after(ms, () => gate.pass(() => isDue && call()));
        return () => {
          isDue = false;
          cancel();
        };
      },
    };
    const parts = assembleReplica(
      name,
      this.controlPlane.client(() => !replica.hasControlPlane),
      { clock, log: pino({ enabled: false }), signal: life.signal },
      {
        instanceId: `${name}-${this.#started}`,
        tls: () => ({ createConnection: ({ host }) => this.#dial(name, host) }),
      },
    );
    const replica = Object.assign(parts, {
      /** While this is closed the process is paused: it runs no timer, and reads no socket. */
      gate,
      hasControlPlane: true,
      /** Ends the process, which leaves its Lease behind. */
      crash: () => {
        replica.hasControlPlane = false;
        this.#listeners.delete(name);
        this.cut(name);
        for (const link of parts.host.links) link.tunnel?.close(new FedError('Cancelled', 'it has crashed'));
        life.abort();
        gate.close();
      },
    });
    // The connection is not encrypted, so it skips the listener's TLS.
    const server = createPeerServer(parts.peers);
    const plain = createServer().on('upgrade', (...upgrade) => server.emit('upgrade', ...upgrade));
    this.#listeners.set(name, (socket) => plain.emit('connection', socket));
    this.#processes.set(name, gate);
    prepare?.(replica);
    let hasJoined = false;
    void replica.join().then(() => (hasJoined = true));
    for (await this.clock.advance(0); !hasJoined;) await this.clock.advance(100);
    return replica;
  }

  #dial(from: string, host: string) {
    const names = [from, host.replace('.invalid', '')];
    const accept = this.#listeners.get(names[1]);
    const gates = names.map((name) => this.#processes.get(name) ?? new Gate());
    const ends = socketPair((side, call) =>
      this.route(names[1 - side], names[side]).pass(() => gates[side].pass(call)),
    );
    if (accept) accept(ends[1]);
    else ends[1].destroy();
    this.#connections.add({ names, ends });
    return ends[0];
  }
}

/** Sets the time over which agents reconnect, as if the replica had the clusters of a large fleet. */
export function setReturnWindow({ registry }, ms: number) {
  Object.defineProperty(registry, 'testEveryMs', { value: ms / 0.7 });
}
