import { defaultIntervalMs } from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { HubLab, LabReplica } from './hub-lab.ts';
import { Gate, tunnelPair } from './wire.ts';

let started = 0;

/** An agent of a `HubLab`, with real tunnels. A test changes what it does through its fields. */
export class LabAgent {
  readonly claims;
  /** Where its heartbeats land. With none, it sends none. */
  beatsTo: LabReplica | undefined;
  /** Its end of its newest tunnel. */
  tunnel: Tunnel | undefined;
  /** While this is closed, its tunnels carry nothing in either direction. */
  readonly wire = new Gate();
  answersProbes = true;
  probes = 0;
  /** What its reads of its API server fail with. */
  fault: object | undefined;
  /** More for its heartbeats. */
  report: object = {};
  /** Yields the records that answer a request of the hub. */
  serve: (request, stream) => AsyncIterable<{ type: string }> = () => {
    throw new FedError('NotFound', 'this agent serves nothing');
  };
  readonly #lab: HubLab;
  readonly #life: Scope;

  constructor(lab: HubLab, claims: object = {}) {
    const agent = `agent-${++started}`;
    this.claims = { sub: 'eu-1', agent, node: 'node-1', version, intervalMs: defaultIntervalMs, ...claims };
    this.#lab = lab;
    this.#life = new Scope(lab.life.signal);
  }

  /** Opens a tunnel, and sends a heartbeat in every interval. */
  connect(tunnelTo: LabReplica | undefined, beatsTo = tunnelTo): this {
    this.beatsTo = beatsTo;
    void (async () => {
      const { signal } = this.#life;
      for (; !signal.aborted; await sleep(this.#lab.clock, this.claims.intervalMs, signal)) this.beat();
    })();
    if (tunnelTo) this.dial(tunnelTo);
    return this;
  }

  linkAt({ host, entry }: LabReplica) {
    return host.admit(entry(this.claims.sub).links, this.claims);
  }

  beat(replica = this.beatsTo) {
    const report = { check: { ageMs: 0, fault: this.fault }, ...this.report };
    replica?.gate.pass(() => replica.gossip.isExcluded || this.linkAt(replica).heartbeat(report));
  }

  dial(replica: LabReplica): Tunnel {
    const timers = timersFor(this.claims.intervalMs);
    const onProbe = async () => {
      this.probes++;
      return this.answersProbes ? { readMs: 0, fault: this.fault } : new Promise(() => {});
    };
    const onStream = (request, stream) => void stream.respond(() => this.serve(request, stream));
    const [hubEnd, ownEnd] = tunnelPair(
      [
        { ...replica.peers.clocks, timers },
        { clock: this.#lab.clock, timers, onProbe, onStream },
      ],
      (side, call) => this.wire.pass(() => (side === 0 ? replica.gate.pass(call) : call())),
    );
    this.linkAt(replica).attach(hubEnd);
    return (this.tunnel = ownEnd);
  }

  /** Goes silent on every path, and closes nothing. */
  freeze() {
    this.#life.abort();
    this.wire.close();
  }

  stop() {
    this.#life.abort();
    this.tunnel?.close(new FedError('Cancelled', 'it has stopped'));
  }
}

/** An agent sends one heartbeat and answers one probe, and then falls silent. */
export async function hearOnce(lab: HubLab, replica: LabReplica, claims?: object) {
  const agent = new LabAgent(lab, claims).connect(replica);
  await lab.clock.advance(0);
  agent.freeze();
}
