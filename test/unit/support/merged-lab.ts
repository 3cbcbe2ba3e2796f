import { setImmediate } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { Cursors } from '../../../agent/hub/apiserver/merged/cursors.ts';
import { listObjects } from '../../../agent/hub/apiserver/merged/list.ts';
import { watchObjects } from '../../../agent/hub/apiserver/merged/watch.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/runtime.ts';
import { pageEvents } from '../../../shared/member/page.ts';
import { absentMember } from '../../../shared/member/wrappers.ts';
import { ManualClock } from './manual-clock.ts';

const core = { group: '', version: 'v1', shortNames: [], categories: [] };
export const pods = { ...core, plural: 'pods', singular: 'pod', kind: 'Pod', namespaced: true };
export const namespaces = {
  ...core,
  plural: 'namespaces',
  singular: '',
  kind: 'Namespace',
  namespaced: false,
};
export const plain = { table: false, include: 'Object' } as const;
const pack = (page) => gzipSync(JSON.stringify(page));

/** A member with one list and its history. */
export function fakeMember(name: string, columns?: string[]) {
  const objects = new Map();
  const history: object[] = [];
  const changes = new Notifier();
  const state = { down: false, oldest: 0, served: true };
  let remembered: object[] | undefined;
  const definitions = columns?.map((name) => ({ name, format: name === 'Name' ? 'name' : '' }));
  function pageOf(held: object[]) {
    const rows = held.map((object) => ({ object, cells: columns }));
    return pageEvents(pack({ rows, columns: definitions }), rows.length, `${history.length}`);
  }
  const check = () => {
    if (!state.served) throw new FedError('NotFound', 'no such resource');
    if (state.down) throw new FedError('TunnelDown', 'cut');
  };
  return {
    ...absentMember(name, new FedError('Internal', 'not asked by these tests')),
    outage: undefined,
    knownCatalogue: { resources: [pods, namespaces], failedGroups: [] },
    objects,
    state,
    write(key: string, remove = false) {
      if (remove && !objects.has(key)) return;
      const resourceVersion = `${history.length + 1}`;
      const object = { metadata: { name: key, resourceVersion, labels: { turn: resourceVersion } } };
      history.push({ object, change: remove ? 'DELETED' : objects.has(key) ? 'MODIFIED' : 'ADDED' });
      if (remove) objects.delete(key);
      else objects.set(key, object);
      changes.notify();
    },
    compact: () => void (state.oldest = history.length),
    remember: () => void (remembered = [...objects.values()]),
    setDown(down: boolean) {
      state.down = down;
      changes.notify();
    },
    cache: {
      async *listCached() {
        if (!remembered) throw new FedError('NotRemembered', 'nothing is remembered');
        yield { type: 'recalled', asOf: Date.now() - 300_000 } as const;
        yield* pageOf(remembered);
      },
    },
    async *list() {
      check();
      yield* pageOf([...objects.values()]);
    },
    async *watch({ resourceVersion }, signal) {
      check();
      if (Number(resourceVersion) < state.oldest) throw new FedError('Expired', 'too old');
      if (Number(resourceVersion) === history.length) yield { type: 'synced', resourceVersion } as const;
      for (let at = Number(resourceVersion); ;) {
        await changes.until(() => state.down || history.length > at, signal);
        check();
        const rows = history.slice(at);
        at = history.length;
        yield {
          type: 'changes',
          resourceVersion: `${at}`,
          bytes: pack({ rows, columns: definitions }),
        } as const;
      }
    },
  };
}

export function fleetOf(...members: ReturnType<typeof fakeMember>[]) {
  const joined = new Map(members.map((member) => [member.name, { member, uid: member.name }]));
  const warnings: string[] = [];
  const cursors = new Cursors();
  const call = {
    context: 'fleet',
    clusters: () => joined,
    changes: new Notifier(),
    rights: {
      allows: async (cluster: string) => joined.has(cluster),
      maySee: async () => true,
      refusal: () => 'no',
    },
    cursors,
    resume: async (...args) => cursors.resume(...args),
    clock: new ManualClock(),
    signal: new AbortController().signal,
    warn: (lines) => void warnings.push(...lines),
  };
  async function list(
    resource = pods,
    view: Parameters<typeof listObjects>[0]['view'] = plain,
    selection = {},
  ) {
    let text = '';
    for await (const piece of await listObjects({ ...call, subject: { resource, ...selection }, view }))
      text += piece;
    return JSON.parse(text);
  }
  /** A watch that runs `during`, and then its three seconds. */
  async function watch(
    cursor?: string,
    {
      resource = pods,
      during = (): void | Promise<void> => {},
      bookmarks = false,
      view = plain,
      selection = {},
    } = {},
  ) {
    const events: ReturnType<typeof JSON.parse>[] = [];
    let outcome: string | undefined;
    async function read() {
      const options = { cursor, bookmarks, lastsMs: 3000 };
      for await (const lines of watchObjects({ ...call, subject: { resource, ...selection }, view }, options))
        for (const line of lines.trim().split('\n')) events.push(JSON.parse(line));
    }
    read().then(
      () => (outcome = 'ended'),
      (error) => (outcome = error.code ?? error.stack),
    );
    await setImmediate();
    await during();
    for (let ticks = 0; ticks < 1000; ticks++) if (!outcome) await call.clock.advance(200);
    return { events, outcome };
  }
  /** Lets open watches run for a second. */
  async function pass() {
    for (let ticks = 0; ticks < 20; ticks++) await call.clock.advance(50);
  }
  return { call, pass, joined, warnings, list, watch };
}
