/** Hub replicas with a real cache and store, and one member whose widgets a test changes. */
import { gzipSync } from 'node:zlib';
import { vi } from 'vitest';
import { LastKnownCache } from '../../../agent/hub/cache/index.ts';
import { Keyring } from '../../../agent/hub/store/index.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { RateLimiter } from '../../../shared/base/limiters.ts';
import { Notifier } from '../../../shared/base/runtime.ts';
import { collectAnswer } from '../../../shared/fleet/answer.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import { unpackChanges } from './unpack-changes.ts';
import { packPage, pageEvents, unpackPage } from '../../../shared/member/page.ts';
import { HubLab } from './hub-lab.ts';
import { LabAgent } from './lab-agent.ts';
import { createTestStore, MemoryBucket, testKey } from './memory-bucket.ts';

const names = { plural: 'widgets', singular: 'widget', kind: 'Widget', shortNames: ['wd'], categories: [] };
export const widgets = { ...names, group: 'example.com', version: 'v1', namespaced: true };

/** What an agent serves of its member. */
class WidgetMember {
  /** How many whole lists it has sent. */
  lists = 0;
  /** The agent resumes a watch only from a version with this mark. */
  mark = 'first';
  /** What every list and watch fails with. */
  fault: FedError | undefined;
  resources = [widgets];
  column = 'Size';
  readonly #log = [];
  readonly #changes = new Notifier();
  readonly #clock;

  constructor(clock) {
    this.#clock = clock;
  }

  /** Without a size, the widget is deleted. */
  set(name: string, size?: number, manager = 'test') {
    const time = new Date().toISOString();
    const managedFields = [{ manager, operation: 'Update', time, fieldsV1: { 'f:spec': { 'f:size': {} } } }];
    const resourceVersion = `${this.#log.length + 1}`;
    const metadata = { namespace: 'shop', name, uid: name, resourceVersion, managedFields };
    this.#log.push({ change: size === undefined ? 'DELETED' : 'MODIFIED', metadata, spec: { size } });
    this.#changes.notify();
  }

  change(fields: Partial<WidgetMember>) {
    Object.assign(this, fields);
    this.#changes.notify();
  }

  async *serve({ type, list, watch, mark }, { signal }) {
    if (type === 'catalogue') {
      const bytes = gzipSync(JSON.stringify({ resources: this.resources, failedGroups: [] }));
      return yield { type: 'catalogue', bytes };
    }
    if (this.fault) throw this.fault;
    if (type === 'list') {
      const isLookup = list.detail === 'identity';
      const last = new Map(this.#log.map((entry) => [entry.metadata.name, entry]));
      const kept = [...last.values()].filter(({ change }) => change !== 'DELETED' && !isLookup);
      if (!isLookup) this.lists++;
      return yield* pageEvents(await this.#pack(kept, list), kept.length, this.#version);
    }
    for (let sent = Number(watch.resourceVersion); ;) {
      if (this.fault) throw this.fault;
      if (mark !== this.mark) throw new FedError('Expired', 'it may have been restored');
      const [due, resourceVersion] = [this.#log.slice(sent), this.#version];
      sent += due.length;
      if (due.length > 0) yield { type: 'changes', resourceVersion, bytes: await this.#pack(due, watch) };
      yield { type: 'synced', resourceVersion };
      const endsAt = this.#clock.now() + watch.renewMs;
      this.#clock.after(watch.renewMs, () => this.#changes.notify());
      const isDue = () => this.#log.length > sent || this.#clock.now() >= endsAt;
      await this.#changes.until(() => isDue() || this.fault !== undefined || mark !== this.mark, signal);
    }
  }

  get #version() {
    return `${this.#log.length}@${this.mark}`;
  }

  #pack(entries, { detail }) {
    const rows = entries.map(({ change, metadata, spec }) => ({
      change,
      cells: [spec.size],
      object: { metadata: { ...metadata, ...(detail !== 'full' && { managedFields: undefined }) }, spec },
    }));
    return packPage({ columns: [{ name: this.column, type: 'integer' }], rows });
  }
}

export class CacheLab extends HubLab {
  readonly member = new WidgetMember(this.clock);
  /** Every replica uses this one, as with S3. */
  readonly bucket = new MemoryBucket('s3');
  key: Buffer = testKey;
  agent: LabAgent | undefined;
  #wallOffsetMs = 0;

  constructor() {
    super();
    const { onMove } = this.clock;
    this.clock.onMove = (now) => onMove!(now + this.#wallOffsetMs);
  }

  moveWallClock(ms: number) {
    this.#wallOffsetMs += ms;
    vi.setSystemTime(Date.now() + ms);
  }

  /** `settings` are what `init` has stored, or `isAbsent` for no ConfigMap. */
  async startHub(name = 'hub', settings = {}) {
    const cache = new LastKnownCache({});
    const config = { current: {}, isAbsent: true, changes: new Notifier() };
    const init = ({ isAbsent = false, ...changed }) => {
      Object.assign(config, { isAbsent, current: isAbsent ? {} : { ...config.current, ...changed } });
      config.changes.notify();
    };
    let store;
    const replica = await this.start(name, ({ registry, peers, loop, runtime }) => {
      store = createTestStore(this.bucket, runtime, {}, new Keyring([this.key]));
      cache.watchSettings(config, runtime);
      init({ remember: 'widgets', ...settings });
      cache.attach({ registry, peers, store, loop, limiter: new RateLimiter() }, runtime);
    });
    const { clock, signal } = replica.runtime;
    const read = async (more) => {
      await cache.awaitCatalogues(signal);
      const targets = [{ resource: 'wd', names: [] }];
      const query = { targets, table: false, detail: 'object', timeoutMs: 10_000, maxStaleMs: 1e12, ...more };
      const members = [{ member: replica.entry().member, exact: false }];
      const authorizer = { allows: async () => true };
      const [{ coverage, parts }] = (
        await collectAnswer(readFleet({ members, query, authorizer, clock, signal }))
      ).clusters;
      const objects = parts.flatMap(({ pages }) => pages.flatMap((page) => unpackPage(page).rows));
      const sizes = Object.fromEntries(objects.map(({ object }) => [object.metadata.name, object.spec.size]));
      return { ...coverage, sizes, objects };
    };
    const readChanges = async (fromMs: number) => {
      const [request, period] = [
        { resource: widgets, timeoutMs: 10_000 },
        { fromMs, toMs: Date.now() },
      ];
      const [changes, gaps] = [[], []];
      for await (const event of replica.entry().listChanges(request, period, signal)) {
        if (event.type === 'chunk') changes.push(...unpackChanges(event.bytes));
        if (event.type === 'covered') gaps.push(...event.gaps);
      }
      return { changes, gaps };
    };
    return Object.assign(replica, {
      cache,
      store,
      init,
      cached: (more = {}) => this.finish(read({ cached: true, ...more })),
      at: (at: number) => this.finish(read({ at })),
      changes: (fromMs: number) => this.finish(readChanges(fromMs)),
    });
  }

  /** Connects a new agent, and gives the hub the time to list and to save. */
  async connect(replica) {
    this.agent = new LabAgent(this);
    this.agent.serve = (request, stream) => this.member.serve(request, stream);
    this.agent.connect(replica);
    await this.until(() => replica.entry().catalogue.isRead);
    await this.clock.advance(5000);
  }

  async goDark() {
    this.agent!.stop();
    await this.clock.advance(20_000);
  }

  async until(holds: () => boolean) {
    for (await this.clock.advance(0); !holds();) await this.clock.advance(10);
  }

  async finish<T>(work: Promise<T>): Promise<T> {
    let isDone = false;
    void work.catch(() => {}).then(() => (isDone = true));
    await this.until(() => isDone);
    return work;
  }
}
