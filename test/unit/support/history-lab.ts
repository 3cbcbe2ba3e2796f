import { pino } from 'pino';
import { CachedList } from '../../../agent/hub/cache/cached-list.ts';
import { ClusterLog, neededUntil } from '../../../agent/hub/cache/history/index.ts';
import { systemClock } from '../../../shared/base/runtime.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { RecordedChange } from '../../../shared/member/changes.ts';
import type { ApiResource, ListRequest } from '../../../shared/member/member.ts';
import type { Change } from '../../../shared/member/page.ts';
import { createTestStore, MemoryBucket } from './memory-bucket.ts';

export const pods = { group: '', version: 'v1', name: 'pods', kind: 'Pod', namespaced: true } as ApiResource;
export const podRequest: ListRequest = { resource: pods, detail: 'object', timeoutMs: 1000 };
const runtime = { clock: systemClock, log: pino({ enabled: false }), signal: new AbortController().signal };

/** `key` is a name, or a namespace and a name. */
export function pod(key: string, image: string, more: object = {}, uid = key) {
  const [name = '', namespace = 'shop'] = key.split('/').reverse();
  return { metadata: { name, namespace, uid }, spec: { image }, ...more } as KubeObject;
}

export function imagesOf(list: CachedList, request = podRequest) {
  const rows = [...list.select(request, 0)].flatMap((page) => page.rows);
  return rows.map(
    ({ object }) => `${object.metadata.name}:${(object as { spec?: { image: string } }).spec?.image}`,
  );
}

/** A hub replica that has just started, with a new term of ownership of one cluster. Times are in milliseconds. */
export class Replica {
  readonly bucket: MemoryBucket;
  readonly store;
  readonly log;
  readonly recorder;
  readonly #lists = new Map<string, CachedList>();

  constructor(bucket = new MemoryBucket()) {
    this.bucket = bucket;
    this.store = createTestStore(bucket);
    this.log = new ClusterLog(this.store, 'edge', runtime);
    this.recorder = this.log.record();
  }

  list(ms: number, objects: KubeObject[], key = 'pods', resource = pods) {
    const list = new CachedList(resource, undefined, { wallMs: ms, monotonicMs: 0 });
    list.apply({ rows: objects.map((object) => ({ object })) }, ms);
    list.resourceVersion = `${ms}`;
    this.#lists.set(key, list);
    this.recorder.writer(key).listed(list, ms);
    return this;
  }

  async resume(key = 'pods') {
    const latest = (await this.log.latest(key))!;
    this.#lists.set(key, latest.list);
    this.recorder.writer(key).resumed(latest);
    return this;
  }

  /** The version of the objects is their time, unless they have one. */
  change(ms: number, objects: KubeObject[], { isCurrent = true, key = 'pods', change = 'MODIFIED' } = {}) {
    const resourceVersion = `${ms}`;
    const rows = objects.map(
      (object) =>
        ({ change, object: { ...object, metadata: { resourceVersion, ...object.metadata } } }) as Change,
    );
    const applied = this.#lists.get(key)!.apply({ rows }, ms);
    this.recorder.writer(key).changed(applied, { nowMs: ms, resourceVersion, isCurrent });
    return this;
  }

  confirm(ms: number, key = 'pods') {
    this.recorder.writer(key).confirmed(ms, `${ms}`);
    return this;
  }

  lose(key = 'pods', fault = { code: 'Offline', message: 'it is offline' }) {
    this.recorder.writer(key).lost(fault);
    return this;
  }

  /** Another replica that reads the same files. */
  get other() {
    return new Replica(this.bucket);
  }

  async at(ms: number, request = podRequest) {
    const past = await this.log.at('pods', ms, { request });
    const gap = past?.fault ? ` (${past.fault.code} since ${past.list.asOf.wallMs})` : '';
    return past && imagesOf(past.list, request).join(' ') + gap;
  }

  async changes(fromMs: number, toMs: number) {
    const { batches, gaps } = this.log.changes('pods', { fromMs, toMs });
    const all: RecordedChange[] = [];
    for await (const batch of batches) all.push(...batch);
    return {
      all,
      changes: all.map(
        ({ name, type, sinceMs, atMs }) => `${name} ${type} ${sinceMs ? `${sinceMs}-` : ''}${atMs}`,
      ),
      gaps: gaps.map((gap) => `${gap.code} ${gap.fromMs}-${gap.toMs}`),
    };
  }

  async files(kind = '') {
    return (await this.store.list('edge')).filter(({ label }) => label.startsWith(kind));
  }

  /** Deletes what no moment from `ms` on needs, as retention does. */
  async expire(ms: number) {
    for (const [file, untilMs] of neededUntil(await this.files()))
      if (untilMs < ms) await this.store.delete(file);
  }
}
