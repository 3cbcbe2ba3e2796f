import { servesData } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { retryForever } from '../../../shared/base/retry.ts';
import { type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { findCatalogue, internCatalogue, type PackedCatalogue } from '../links/index.ts';
import { firstRecord, type Gossip, type PeerLink, type Peers } from '../peers/index.ts';
import type { ClusterEntry } from './entry.ts';

/** No user waits for a prefetch, so it allows for a large catalogue on a slow link. */
const prefetchTimeoutMs = 30_000;

interface Version {
  hash: string;
  /** When a replica read it from the member. */
  readAt: number;
  /** It is set if the replica read it from the store instead. */
  savedAtMs?: number;
}

/** What was read from the member comes after all that was stored. */
function isAfter(a: Version, b: Version | undefined): boolean {
  if (!b) return true;
  const [first, second] = [a.savedAtMs ?? Infinity, b.savedAtMs ?? Infinity];
  return first === second ? a.readAt > b.readAt : first > second;
}

interface SharedCatalogues {
  /** Tells the other replicas of the catalogue that this one has just read. */
  publish(entry: ClusterEntry): void;
  /** Takes what the other replicas have told of a cluster before this one knew it. */
  catchUp(entry: ClusterEntry): void;
}

/**
 * Gives every replica the newest catalogue that any has read, so that names resolve on all of them, also for a cluster
 * that is down. Only hashes are published. A replica fetches each distinct catalogue once, however many clusters have it.
 */
export function shareCatalogues(
  entries: ReadonlyMap<string, ClusterEntry>,
  peers: Peers,
  gossip: Gossip,
  { clock, log }: Runtime,
): SharedCatalogues {
  const versions = new WeakMap<ClusterEntry, Version>();
  const fetches = new Map<string, Promise<PackedCatalogue | undefined>>();
  const topic = gossip.topic<Version>('catalogues', {
    keys: () => entries.keys(),
    read: (key) => {
      const entry = entries.get(key);
      return entry && versions.get(entry);
    },
    shift: (version, ms) => ({ ...version, readAt: Math.round(version.readAt + ms) }),
    changed: (key, from) => void adopt(entries.get(key), from),
  });
  peers.provide('catalogue', async function* ({ input }) {
    const known = [...entries.values()].map(({ catalogue }) => catalogue.current);
    yield { type: 'catalogue', bytes: known.find((one) => one?.hash === input)?.packed };
  });

  async function fetchFrom(from: PeerLink, hash: string): Promise<PackedCatalogue | undefined> {
    try {
      const answer = from.call({ service: 'catalogue', input: hash }, from.life.signal);
      const { bytes } = await firstRecord<{ bytes?: Uint8Array }>(answer);
      return bytes && internCatalogue(bytes);
    } catch (error) {
      // The replica's feed fails too, and names the catalogue again when it is back.
      log.debug(`cannot fetch a catalogue: ${FedError.from(error).message}`);
      return undefined;
    }
  }

  async function adopt(entry: ClusterEntry | undefined, from: PeerLink): Promise<void> {
    const version = entry && topic.get(entry.links.key, from);
    if (!entry || !version) return;
    const { hash, savedAtMs } = version;
    const isNewer = (): boolean => isAfter(version, versions.get(entry));
    if (!isNewer()) return;
    const take = (catalogue: PackedCatalogue): void => {
      const isNews = catalogue !== entry.catalogue.current || savedAtMs !== entry.catalogue.savedAtMs;
      Object.assign(entry.catalogue, { current: catalogue, savedAtMs });
      versions.set(entry, version);
      // The cache waits for the catalogue before it lists the cluster.
      if (isNews) entry.health.changes.notify();
    };
    if (hash === entry.catalogue.current?.hash) return take(entry.catalogue.current);
    // A fetch from one replica may fail or hang, so what another has named does not wait for it.
    const id = `${from.replica.instanceId} ${hash}`;
    if (!findCatalogue(hash) && !fetches.has(id))
      fetches.set(
        id,
        fetchFrom(from, hash).finally(() => fetches.delete(id)),
      );
    const found = findCatalogue(hash) ?? (await fetches.get(id));
    if (found?.hash === hash && isNewer()) take(found);
  }

  return {
    publish(entry) {
      const { current, savedAtMs } = entry.catalogue;
      if (current) versions.set(entry, { hash: current.hash, readAt: clock.now(), savedAtMs });
      topic.publish(entry.links.key);
      entry.health.changes.notify();
    },
    catchUp: (entry) => peers.links.forEach((link) => void adopt(entry, link)),
  };
}

/** Reads the catalogue early, so that the first query is quick and names resolve even if the cluster goes down first. */
export function prefetchCatalogue(
  { name, health, links, member, catalogue }: ClusterEntry,
  runtime: Runtime,
): void {
  const { clock, signal } = runtime;
  // This rejects only when this replica stops owning the cluster.
  retryForever(runtime, `reading the catalogue of ${name}`, async () => {
    await health.changes.until(() => servesData(health.status.state) && links.hasTunnel, signal);
    if (catalogue.isRead) return;
    using scope = new Scope(signal).setDeadline(clock, prefetchTimeoutMs, () => 'no answer');
    await member.catalogue(prefetchTimeoutMs, scope.signal);
  }).catch(() => {});
}
