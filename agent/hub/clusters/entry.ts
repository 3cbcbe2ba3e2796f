import type { HealthState, LiveStatus, MemberCluster } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { Claims } from '../../../shared/tunnel/messages.ts';
import { ClusterHealth, isSilent, unknownStatus } from '../health/index.ts';
import {
  type AgentLink,
  KnownCatalogue,
  type LinkedCluster,
  LinkTable,
  TunnelMember,
} from '../links/index.ts';
import type { Peers } from '../peers/index.ts';
import type { EventRecorder } from './events.ts';
import { RoutedMember } from './routed-member.ts';

/** A refused agent retries with every heartbeat. An Event lasts an hour, so at this rate there is always one to find. */
const repeatRefusalMs = 30 * 60_000;
const refusalReasons = new Set(['TokenRejected', 'NameTaken', 'AlreadyJoined', 'VersionMismatch']);

export interface StatusAnswer {
  type: 'status';
  status: LiveStatus;
  isProven: boolean;
}

export class ClusterEntry implements LinkedCluster {
  readonly name: string;
  /** Ends when the cluster leaves the registry. */
  readonly life: Scope;
  readonly links: LinkTable;
  readonly health: ClusterHealth;
  readonly catalogue = new KnownCatalogue();
  /** Reads the cluster from any replica. */
  readonly member: RoutedMember;
  /** Reads the cluster through this replica's tunnels, so it works only on the owner. */
  readonly tunnels: TunnelMember;
  readonly #recordEvent: EventRecorder;
  readonly #runtime: Runtime;
  /** When each refusal was last reported, by its message. */
  readonly #reportedAt = new Map<string, number>();

  constructor(object: MemberCluster, peers: Peers, recordEvent: EventRecorder, runtime: Runtime) {
    this.name = object.metadata.name;
    this.life = new Scope(runtime.signal);
    this.links = new LinkTable(runtime.clock);
    this.health = new ClusterHealth(object, this.links, () => peers.unreachable, {
      ...runtime,
      signal: this.life.signal,
    });
    this.member = new RoutedMember(this.health, this.catalogue, peers, runtime.clock);
    this.tunnels = new TunnelMember(this.health, this.catalogue);
    this.#recordEvent = recordEvent;
    this.#runtime = runtime;
  }

  get object(): MemberCluster {
    return this.health.object;
  }

  link(claims: Claims): AgentLink {
    if (!this.health.isOwned) throw new FedError('Unknown', `${this.name} has moved to another replica`);
    return this.links.of(claims);
  }

  reportRefusal(error: FedError): void {
    const { clock, log, signal } = this.#runtime;
    const { code: reason, message } = error;
    // A refusal that is recorded while other agents work would be taken for the cause of the next outage. An agent of
    // the wrong version is the exception, as it retries too rarely to be refused again in time.
    if (isSilent(this.health.status) || reason === 'VersionMismatch') this.health.recordRefusal(error);
    if (clock.now() - (this.#reportedAt.get(message) ?? -Infinity) < repeatRefusalMs) return;
    this.#reportedAt.set(message, clock.now());
    log.warn({ cluster: this.name, reason }, message);
    this.#recordEvent(this.object, { type: 'Warning', reason, message, at: new Date().toISOString() }).catch(
      (failure: unknown) => {
        if (!signal.aborted) log.error(FedError.from(failure).message);
      },
    );
  }

  /** Shows the refusal only if the cluster is silent, and no earlier refusal explains that. */
  reportUnprovenRefusal(error: FedError): void {
    const { status } = this.health;
    if (isSilent(status) && !refusalReasons.has(status.reason)) this.reportRefusal(error);
  }
}

/** Asks the owner for the current status. If no owner answers, the state is `Unknown`, whatever is stored. */
export async function liveStatus(
  { health, member }: ClusterEntry,
  withHistory: boolean,
  signal: AbortSignal,
): Promise<LiveStatus> {
  try {
    return (await member.ask<StatusAnswer>('status', withHistory, signal)).status;
  } catch (error) {
    signal.throwIfAborted();
    const noOwner = { state: 'Unknown', reason: 'NoOwner', message: FedError.from(error).message } as const;
    const since = new Date().toISOString();
    return {
      ...health.status,
      ...unknownStatus(noOwner, since),
      owner: undefined,
      nodes: [],
      history: withHistory ? [...health.history.changes, { ...noOwner, at: since }] : undefined,
    };
  }
}

/** Returns the state to act on. It is `Unknown` if the cluster may have recovered without its owner's knowledge. */
export async function provenState({ member }: ClusterEntry, signal: AbortSignal): Promise<HealthState> {
  try {
    const { status, isProven } = await member.ask<StatusAnswer>('status', false, signal);
    return isProven ? status.state : 'Unknown';
  } catch {
    signal.throwIfAborted();
    return 'Unknown';
  }
}
