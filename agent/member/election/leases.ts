import { createHash } from 'node:crypto';
import { agent, group } from '../../../shared/api/names.ts';
import { ignoring } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime, type Scope } from '../../../shared/base/runtime.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { decodeLease, encodeLease } from '../../../shared/kube/lease.ts';
import { builtIn, type Lease, microTimeNow } from '../../../shared/kube/objects.ts';
import { ResourceClient } from '../../../shared/kube/resource-client.ts';
import type { Transport } from '../../../shared/kube/transport.ts';
import type { LeaseMarks } from '../../../shared/tunnel/messages.ts';
import { electionTimers, type Holder, type LeaseSlot, slotNames, tunnelStates } from './policy.ts';

const tunnelAnnotation = `${group}/tunnel`;
/** A long watch is safe: if it goes silent, the terms seem to end, and the claim that follows fails. */
const watchSeconds = 1800;

const leaseClient = (api: Transport): ResourceClient<Lease> =>
  new ResourceClient(api, builtIn.leases, agent.namespace);

export class Leases {
  slots: LeaseSlot[] = [];
  readonly changes = new Notifier();
  readonly #client: ResourceClient<Lease>;
  readonly #runtime: Runtime;
  /** When this pod last took a slot that it did not hold. */
  #acquireTime: string | undefined;

  constructor(api: Transport, runtime: Runtime) {
    this.#client = leaseClient(api);
    this.#runtime = runtime;
  }

  /**
   * Resolves once the slots are listed, and keeps them current while the scope lasts. It aborts the scope when the
   * watch fails or ends, so that the election decides when to try again.
   */
  async follow(scope: Scope): Promise<void> {
    let isSynced = false;
    const handlers = {
      // The first list is applied at once below, so that nobody sees half of it.
      changed: (lease: Lease) => isSynced && this.#observe(lease.metadata.name, lease),
      deleted: (lease: Lease) => this.#observe(lease.metadata.name, undefined),
      failed: (error: unknown) => scope.abort(error),
      ended: () => scope.abort(),
    };
    try {
      const runtime = { ...this.#runtime, signal: scope.signal };
      const cache = await startInformer(this.#client, { ...handlers, watchSeconds }, runtime);
      this.slots = slotNames.map((name) => this.#slotOf(name, cache.get(name, agent.namespace)));
      isSynced = true;
    } catch (error) {
      // The holders could not renew either, so their terms start anew when the API server is back.
      this.slots = [];
      throw error;
    }
  }

  /** Takes or renews the slot, or releases it if there is no holder. Fails with `Conflict` if the slot has changed. */
  async write({ name, resourceVersion, holder: before }: LeaseSlot, holder?: Holder): Promise<void> {
    if (holder?.id !== before?.id) this.#acquireTime = microTimeNow();
    const claim = holder && {
      holder: `${holder.node}_${holder.id}`,
      acquireTime: this.#acquireTime,
      annotations: { [tunnelAnnotation]: holder.tunnel },
    };
    const lease = encodeLease({ name, ...claim }, electionTimers.termMs, { resourceVersion });
    this.#observe(name, await this.#client.save(lease, { signal: this.#runtime.signal }));
  }

  #observe(name: string, lease: Lease | undefined): void {
    this.slots = this.slots.map((slot) => (slot.name === name ? this.#slotOf(name, lease) : slot));
    this.changes.notify();
  }

  #slotOf(name: string, lease: Lease | undefined): LeaseSlot {
    const { resourceVersion, holder: identity = '', annotations } = lease ? decodeLease(lease) : {};
    const known = this.slots.find((slot) => slot.name === name);
    if (known && known.resourceVersion === resourceVersion) return known;
    const [, node, id] = /^(.*)_(.+)$/.exec(identity) ?? [];
    const tunnel = tunnelStates.find((state) => state === annotations?.[tunnelAnnotation]) ?? 'dialing';
    const holder = node !== undefined && id ? { node, id, tunnel } : undefined;
    return { name, resourceVersion, holder, seenAt: this.#runtime.clock.now() };
  }
}

/** A consistent read of the Leases, by which the hub tells whether two agents are in one cluster. */
export async function readLeaseMarks(api: Transport, signal: AbortSignal): Promise<LeaseMarks> {
  const list = await leaseClient(api).list({ signal }).catch(ignoring('Forbidden', 'NotFound'));
  const marks: LeaseMarks = {};
  for (const { metadata, spec = {} } of list?.items ?? []) {
    const { name, uid, resourceVersion } = metadata;
    if (!slotNames.includes(name)) continue;
    marks[name] = digest(uid, resourceVersion, spec.renewTime);
    // This mark outlasts renewals. Without the time, a pod that takes its slot back would repeat it.
    if (spec.acquireTime) marks[`${name}/holder`] = digest(uid, spec.holderIdentity, spec.acquireTime);
  }
  return marks;
}

function digest(...parts: (string | undefined)[]): string {
  return createHash('sha256').update(parts.join()).digest('base64url').slice(0, 16);
}
