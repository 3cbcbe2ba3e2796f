/** Replicas of the hub lab, each with a real store over a bucket in memory, and the controller of its files. */
import { vi } from 'vitest';
import { createFileController } from '../../../../../../agent/hub/controllers/files/index.ts';
import { rankReplicas } from '../../../../../../agent/hub/peers/membership.ts';
import type { Keyring, StoreLimits } from '../../../../../../agent/hub/store/index.ts';
import { clusterIdOf } from '../../../../../../shared/api/cluster-id.ts';
import { revokeFinalizer } from '../../../../../../shared/api/names.ts';
import { leaveAnnotation } from '../../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { fakeApi } from '../../../../support/fake-api.ts';
import { HubLab } from '../../../../support/hub-lab.ts';
import { createTestStore, MemoryBucket } from '../../../../support/memory-bucket.ts';

// Labels that say for how long they are needed: `until-MS`, and `state-N`, of which the highest supersedes the others.
// A `tail` is worthless without a state. A test that uses them must not import the cache before this file.
vi.mock(import('../../../../../../agent/hub/cache/history/labels.ts'), async (importOriginal) => {
  const real = await importOriginal();
  const numberOf = ({ label }, kind: string) => Number(new RegExp(`^${kind}-(\\d+)`).exec(label)?.[1]);
  function neededUntil(files) {
    const needs = real.neededUntil(files);
    const latest = Math.max(...files.map((file) => numberOf(file, 'state') || 0));
    for (const file of files) {
      if (numberOf(file, 'until')) needs.set(file, numberOf(file, 'until'));
      if (file.label.startsWith('tail') && latest === 0) needs.set(file, 0);
      if (numberOf(file, 'state') < latest) needs.set(file, -Infinity);
    }
    return needs;
  }
  return { ...real, neededUntil };
});

export const block = 4096;
export const [minute, hour] = [60_000, 3_600_000];

/** The label of history that ended so long ago. */
export const aged = (ms: number) => `until-${Date.now() - ms}`;

/** These names rank in this order for `eu-1`. */
export const ranked = rankReplicas(
  ['a', 'b', 'c', 'd', 'e'].map((name) => ({ name })),
  'eu-1',
).map(({ name }) => name);

interface Options {
  bucket?: MemoryBucket;
  limits?: Partial<StoreLimits>;
  keyring?: Keyring;
}

export class FilesLab extends HubLab {
  /** The ConfigMap of departures. */
  departures: { metadata: { resourceVersion: string }; data: object } | undefined;
  readonly #ids = new Map<string, string>();
  readonly #dark = new Set<string>();

  /** The ID that the cluster has, or last had. */
  idOf(name: string) {
    const object = this.controlPlane.get(name);
    if (object) this.#ids.set(name, clusterIdOf(object));
    return this.#ids.get(name)!;
  }

  darken(name: string) {
    this.#dark.add(name);
  }

  /** Deletes the MemberCluster as `unjoin --force` does. */
  async unjoin(name: string) {
    this.idOf(name);
    const { metadata } = this.controlPlane.get(name);
    const marks = {
      deletionTimestamp: new Date().toISOString(),
      finalizers: [revokeFinalizer],
      annotations: { ...metadata.annotations, [leaveAnnotation]: 'force' },
    };
    const leaving = this.controlPlane.save('memberclusters', {
      spec: {},
      metadata: { ...metadata, ...marks },
    });
    this.controlPlane.save('memberclusters', leaving, 'DELETED');
    await this.clock.advance(0);
  }

  labelsIn({ files }: MemoryBucket, cluster = 'eu-1') {
    const names = [...files.keys()].filter((name) => name.startsWith(this.idOf(cluster)));
    return names.map((name) => name.slice(name.indexOf('.') + 1)).sort();
  }

  /** Fills a bucket as an earlier process would have. A file takes a whole number of blocks. */
  async fill(bucket: MemoryBucket, cluster: string, labels: string[], keyring?: Keyring) {
    const store = createTestStore(bucket, {}, {}, keyring);
    for (const label of labels) await store.write(this.idOf(cluster), label, Buffer.alloc(block - 100));
    return bucket;
  }

  async replica(name: string, { bucket = new MemoryBucket(), limits, keyring }: Options = {}) {
    let parts;
    const replica = await this.start(name, ({ registry, peers, membership, runtime }) => {
      registry.onAdded(({ name: cluster, health }) => {
        const get = () => (this.#dark.has(cluster) ? new FedError('Offline', 'it is down') : undefined);
        Object.defineProperty(health, 'outage', { get });
      });
      const store = createTestStore(bucket, runtime, limits, keyring);
      const caches = {};
      const files = createFileController({
        api: this.#api,
        registry,
        peers,
        membership,
        caches,
        store,
        ...runtime,
      });
      const load = registry.load.bind(registry);
      registry.load = (api) => load(api).then(() => files.start());
      parts = { store, caches, files };
    });
    await this.clock.advance(1000);
    return Object.assign(replica, parts, {
      bucket,
      labels: (cluster?: string) => this.labelsIn(bucket, cluster),
      write: (label: string, cluster = 'eu-1', blocks = 1) =>
        parts.store.write(this.idOf(cluster), label, Buffer.alloc(blocks * block - 100, 'x')),
    });
  }

  readonly #api = fakeApi(({ method = 'GET', body }) => {
    const stored = this.departures;
    if (method === 'GET' && !stored) throw new FedError('NotFound', 'there is none');
    if (method === 'GET') return stored;
    if (body.metadata.resourceVersion !== stored?.metadata.resourceVersion)
      throw new FedError('Conflict', 'it has changed');
    return (this.departures = {
      ...body,
      metadata: { ...body.metadata, resourceVersion: `${stored?.metadata.resourceVersion}+` },
    });
  });
}
