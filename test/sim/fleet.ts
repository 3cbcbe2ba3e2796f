/** The real hub and agent programs as pods, with the part of Kubernetes that starts, probes and routes to them. */
import { createPublicKey } from 'node:crypto';
import { runHub } from '../../agent/hub/main.ts';
import { generateKey } from '../../agent/member/local/settings.ts';
import { runMember } from '../../agent/member/main.ts';
import { agent, apiVersion, hub } from '../../shared/api/names.ts';
import { sleep, systemClock } from '../../shared/base/runtime.ts';
import { encodeSecret } from '../../shared/kube/secrets.ts';
import { ApiServer } from './api-server.ts';
import type { World } from './platform.ts';
import { Process } from './scheduler.ts';

export const apiPort = 8443;
export const controlPlaneHost = 'control-plane';
/** Both names lead to the same replicas, so that a fault can strike one of an agent's paths alone. */
export const paths = { heartbeat: 'heartbeats.hub', tunnel: 'tunnels.hub' };
export const podNames = ['a', 'b', 'c'];

const probeEveryMs = 1000;
/** Three readiness probes, ten seconds apart, must fail before a pod leaves its Service. */
const unreadyAfterMs = 25_000;
const terminationGraceMs = 60_000;

export const wait = (ms: number) => sleep(systemClock, ms);

export async function until(holds: () => boolean) {
  while (!holds()) await wait(250);
}

export class Pod extends Process {
  readonly stop = new AbortController();
  readyAt = -Infinity;
  isTerminating = false;
  /** Whether a fault is stopping or replacing it, so that no other may. */
  isTaken = false;
}

export interface Member {
  name: string;
  api: ApiServer;
  nodes: string[];
  /** Whether its heartbeats and its tunnels go to different names. */
  hasTwoPaths: boolean;
  /** Whether a fault is stopping or replacing its agents, so that no other may. */
  isTaken: boolean;
  /** Every pod has a label with this number, which each write raises. */
  generation: number;
}

export class Fleet {
  readonly controlPlane: ApiServer;
  readonly members: Member[];
  /** The hosts in the hub's Services. */
  readonly endpoints = new Set<string>();
  readonly #world: World;
  readonly #onFailure: (message: string) => void;
  readonly #pods = new Set<Pod>();
  #hubsStarted = 0;

  /** `agents` has the number of nodes in each member. */
  constructor(world: World, agents: number[], onFailure: (message: string) => void) {
    this.#world = world;
    this.#onFailure = onFailure;
    this.controlPlane = new ApiServer(controlPlaneHost, world.network);
    this.controlPlane.put('configmaps', {
      metadata: { name: 'extension-apiserver-authentication', namespace: 'kube-system' },
      data: { 'requestheader-client-ca-file': 'front-proxy', 'requestheader-username-headers': '["user"]' },
    });
    for (const name of Object.values(paths)) world.network.services.set(name, this.endpoints);
    this.members = agents.map((nodes, index) => this.#enrol(`c${index + 1}`, nodes, index % 2 === 0));
  }

  get pods() {
    for (const pod of this.#pods) if (pod.isDead) this.#pods.delete(pod);
    return [...this.#pods];
  }

  get hubs() {
    return this.pods.filter(({ host }) => host.startsWith('hub-'));
  }

  agentsOf({ nodes }: Member) {
    return this.pods.filter(({ host }) => nodes.includes(host));
  }

  startHub(name = `hub-${++this.#hubsStarted}`) {
    const flags = {
      name,
      kubeconfig: controlPlaneHost,
      apiListen: `:${apiPort}`,
      agentListen: ':443',
      peerListen: `${name}:9443`,
      metricsListen: ':9090',
      remember: 'pods',
      shutdownDelay: '0s',
    };
    return this.#start(name, (stop) => runHub(flags, stop), this.endpoints);
  }

  startAgent({ api }: Member, node: string) {
    return this.#start(node, (stop) =>
      runMember({ kubeconfig: api.host, nodeName: node, metricsListen: ':9090' }, stop),
    );
  }

  /** Resolves once the pod is gone. Its Service goes on sending to it for `lagMs`. */
  async terminate(pod: Pod, lagMs = 0) {
    const { scheduler } = this.#world;
    pod.isTaken = pod.isTerminating = true;
    pod.input(() => pod.stop.abort());
    scheduler.after(terminationGraceMs, undefined, () => pod.kill());
    await wait(lagMs);
    this.endpoints.delete(pod.host);
    await until(() => pod.isDead);
  }

  /** Changes all of a member's pods at one instant. */
  write(member: Member) {
    const labels = { cluster: member.name, generation: String(++member.generation) };
    for (const name of podNames) member.api.put('pods', { metadata: { name, namespace: 'default', labels } });
  }

  #start(host: string, run: (stop: AbortSignal) => Promise<void>, service?: Set<string>) {
    const { scheduler, trace } = this.#world;
    const pod = new Pod(host, scheduler);
    this.#pods.add(pod);
    const exit = (error?: Error) => {
      // As in the real program, an error is no failure once the pod has been told to stop.
      if (error && !pod.stop.signal.aborted) this.#onFailure(`${host} failed: ${error.stack}`);
      trace(host, 'has exited');
      // Its last writes leave in the same turn of the event loop.
      pod.input(() => pod.kill());
    };
    pod.input(() => void run(pod.stop.signal).then(() => exit(), exit));
    const probe = () => {
      if (pod.isDead || pod.isTerminating) return;
      if (scheduler.now - pod.readyAt > unreadyAfterMs) service?.delete(host);
      pod.input(() => {
        if (pod.isTerminating || !pod.isReady?.()) return;
        pod.readyAt = scheduler.now;
        service?.add(host);
      });
      scheduler.after(probeEveryMs, undefined, probe);
    };
    probe();
    return pod;
  }

  #enrol(name: string, nodeCount: number, hasTwoPaths: boolean): Member {
    const api = new ApiServer(`${name}-api`, this.#world.network);
    const key = generateKey();
    const { uid: clusterUID } = api.put('namespaces', { metadata: { name: 'kube-system' } }).metadata;
    const hubUrl = `https://${hasTwoPaths ? paths.heartbeat : paths.tunnel}`;
    api.put('configmaps', {
      metadata: { name: agent.settings, namespace: agent.namespace },
      data: { name, hubUrl, tunnelUrl: `https://${paths.tunnel}`, 'ca.crt': 'authority' },
    });
    api.put('secrets', {
      metadata: { name: agent.keySecret, namespace: agent.namespace },
      data: encodeSecret({ 'key.pem': key.export({ type: 'pkcs8', format: 'pem' }).toString() }),
    });
    const publicKey = createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
    this.controlPlane.put('secrets', {
      metadata: { name: hub.enrolment(name), namespace: hub.namespace },
      data: encodeSecret({ publicKey, clusterUID }),
    });
    this.controlPlane.put('memberclusters', {
      apiVersion,
      kind: 'MemberCluster',
      metadata: { name },
      spec: {},
    });
    const nodes = Array.from({ length: nodeCount }, (_, index) => `${name}-node${index + 1}`);
    const member = { name, api, nodes, hasTwoPaths, isTaken: false, generation: 0 };
    this.write(member);
    return member;
  }
}
