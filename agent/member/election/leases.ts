import { createHash } from 'node:crypto';
import { agent, group } from '../../../shared/api/names.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { hasCode } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { type KubeList, type KubeObject, microTimeNow } from '../../../shared/kube/objects.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import { watchEvents } from '../../../shared/kube/watch.ts';
import type { LeaseMarks } from '../../../shared/tunnel/messages.ts';
import { electionTimers, type Holder, type LeaseSlot, slotNames, tunnelStates } from './policy.ts';

interface Lease extends KubeObject {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; acquireTime?: string; renewTime?: string };
}

const path = `/apis/coordination.k8s.io/v1/namespaces/${agent.namespace}/leases`;
const tunnelAnnotation = `${group}/tunnel`;
/** A silent watch needs no deadline: the places seem to run out, and the claim that follows fails. */
const watchSeconds = 1800;

/** The places as this pod last saw them, and the Leases behind them. */
export class Leases {
  places: LeaseSlot[] = [];
  readonly changes = new Notifier();
  readonly #api: ApiClient;
  readonly #clock: Clock;
  /** When this pod last took a place that it did not hold. */
  #acquireTime: string | undefined;

  constructor(api: ApiClient, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
  }

  /** Resolves with the version to watch from. */
  async list(signal: AbortSignal): Promise<string | undefined> {
    try {
      const { items, metadata } = await this.#api.json<KubeList<Lease>>({ path, signal });
      this.places = slotNames.map((name) =>
        this.#placeOf(
          name,
          items.find((lease) => lease.metadata.name === name),
        ),
      );
      return metadata.resourceVersion;
    } catch (error) {
      // The holders could not renew either, so their terms start anew when the API server is back.
      this.places = [];
      throw error;
    }
  }

  /** Resolves when the API server ends the watch. */
  async watch(resourceVersion: string | undefined, signal: AbortSignal): Promise<void> {
    const query = { watch: true, resourceVersion, timeoutSeconds: watchSeconds };
    const { body } = await succeeded(await this.#api.request({ path, query, signal }));
    for await (const { type, object } of watchEvents<Lease>(body)) {
      this.#observe(object.metadata.name, type === 'DELETED' ? undefined : object);
    }
  }

  /** Fails with `Conflict` if the place has changed since it was seen. */
  async write(
    { name, resourceVersion, holder: before }: LeaseSlot,
    holder: Holder | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    if (holder?.id !== before?.id) this.#acquireTime = microTimeNow();
    const body: Lease = {
      metadata: { name, resourceVersion, annotations: holder && { [tunnelAnnotation]: holder.tunnel } },
      spec: {
        holderIdentity: holder && `${holder.node}_${holder.id}`,
        leaseDurationSeconds: electionTimers.termMs / 1000,
        acquireTime: holder && this.#acquireTime,
        renewTime: microTimeNow(),
      },
    };
    const target = resourceVersion
      ? ({ method: 'PUT', path: `${path}/${name}` } as const)
      : ({ method: 'POST', path } as const);
    this.#observe(name, await this.#api.json<Lease>({ ...target, body, signal }));
  }

  #observe(name: string, lease: Lease | undefined): void {
    this.places = this.places.map((place) => (place.name === name ? this.#placeOf(name, lease) : place));
    this.changes.notify();
  }

  #placeOf(name: string, lease: Lease | undefined): LeaseSlot {
    const { resourceVersion, annotations } = lease?.metadata ?? {};
    const known = this.places.find((place) => place.name === name);
    if (known && known.resourceVersion === resourceVersion) return known;
    const [, node, id] = /^(.*)_(.+)$/.exec(lease?.spec?.holderIdentity ?? '') ?? [];
    const tunnel = tunnelStates.find((state) => state === annotations?.[tunnelAnnotation]) ?? 'dialing';
    const holder = node !== undefined && id ? { node, id, tunnel } : undefined;
    return { name, resourceVersion, holder, seenAt: this.#clock.now() };
  }
}

/** A consistent read of the Leases, by which the hub tells whether two agents are in one cluster. */
export async function readLeaseMarks(api: ApiClient, signal: AbortSignal): Promise<LeaseMarks> {
  const { items } = await api.json<KubeList<Lease>>({ path, signal }).catch((error: unknown) => {
    if (hasCode(error, 'Forbidden', 'NotFound')) return { items: [] };
    throw error;
  });
  const marks: LeaseMarks = {};
  for (const { metadata, spec = {} } of items) {
    const { name, uid, resourceVersion } = metadata;
    if (!slotNames.includes(name)) continue;
    marks[name] = digest(uid, resourceVersion, spec.renewTime);
    // This one outlasts renewals. Without the time, a pod that takes its place back would repeat it.
    if (spec.acquireTime) marks[`${name}/holder`] = digest(uid, spec.holderIdentity, spec.acquireTime);
  }
  return marks;
}

function digest(...parts: (string | undefined)[]): string {
  return createHash('sha256').update(parts.join()).digest('base64url').slice(0, 16);
}
