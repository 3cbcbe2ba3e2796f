import { expect, onTestFinished, test, vi } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../shared/base/runtime.ts';
import { Observer } from '../../../../shared/member/observer.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const resource = { group: '', version: 'v1', plural: 'pods', kind: 'Pod', namespaced: true };
const request = { resource, table: false, detail: 'metadata', timeoutMs: 10_000, renewMs: 10_000 };

/** An API server with one Lease, and no pods. */
function startServer(clock = new ManualClock()) {
  const life = new Scope();
  onTestFinished(() => life.abort());
  const { signal } = life;
  let connections = new Scope();
  const server = {
    clock,
    version: 100,
    lease: { resourceVersion: '90', renewTime: 'start' },
    /** The version of its watch cache, if that is ahead of etcd. */
    cached: undefined as number | undefined,
    /** By path. */
    statuses: {} as Record<string, number>,
    isDown: false,
    /** Whether open watches never end, as when their host has lost power. */
    isSilent: false,
    pages: 1,
    podWatches: 0,
    /** Added to the versions of pods, as if another etcd held them. */
    podOffset: 0,
    /** The version of a bookmark that the next watch of pods begins with. */
    bookmark: undefined as number | undefined,
    renew(renewTime: string) {
      server.lease = { resourceVersion: `${++server.version}`, renewTime };
    },
    /** Too quick for any request to fail. */
    restart() {
      connections.abort();
      connections = new Scope();
    },
    startAgent,
  };

  async function* body({ path, query, signal: asked }) {
    if (query.watch) {
      if (path.endsWith('/pods')) {
        server.podWatches++;
        const object = { metadata: { resourceVersion: `${server.bookmark}` } };
        if (server.bookmark) yield Buffer.from(`${JSON.stringify({ type: 'BOOKMARK', object })}\n`);
        server.bookmark = undefined;
      }
      using open = new Scope(asked);
      connections.signal.addEventListener('abort', () => open.abort());
      await sleep(clock, query.timeoutSeconds * 1000, open.signal);
      if (server.isSilent && path === '/leases') await sleep(clock, Infinity, open.signal);
      return asked.throwIfAborted();
    }
    const { resourceVersion, renewTime } = server.lease;
    const page = Number(query.continue ?? 1);
    const offset = path.endsWith('/pods') ? server.podOffset : 0;
    const version = (query.resourceVersion === '0' && server.cached) || server.version + offset;
    const metadata = { resourceVersion: `${version}`, continue: page < server.pages ? `${page + 1}` : '' };
    const lease = { metadata: { name: 'a', uid: 'u', resourceVersion }, spec: { renewTime } };
    yield Buffer.from(JSON.stringify({ metadata, items: path === '/leases' ? [lease] : [] }));
  }

  const api = {
    async request(asked) {
      if (server.isDown) throw new FedError('Unreachable', 'no route');
      const status = server.statuses[asked.path] ?? 200;
      return { status, headers: {}, body: body({ ...asked, query: status === 200 ? asked.query : {} }) };
    },
    dropConnections() {},
  };

  function startAgent() {
    const subjects = ['/leases', '/namespaces'].map((path) => ({ api, path }));
    const observer = new Observer(subjects, { clock, pollMs: 2000, signal });
    void observer.run(() => {});
    const reader = { api, clock, timeoutMs: 10_000, signal };
    const pages = () => observer.list(reader, request, 500);
    /** The array grows with each event's type, and then the code of the failure. */
    function watch(resourceVersion: string): string[] {
      const seen: string[] = [];
      (async () => {
        for await (const { type } of observer.watch(reader, { ...request, resourceVersion })) seen.push(type);
      })().catch((error) => seen.push(error.code));
      return seen;
    }
    return {
      pages,
      watch,
      async list(): Promise<string> {
        let version = '';
        for await (const event of pages()) if (event.type === 'page') version = event.resourceVersion;
        return version;
      },
      async resume(resourceVersion: string) {
        const seen = watch(resourceVersion);
        await clock.advance(1500);
        return seen[0];
      },
    };
  }
  return server;
}

type Server = ReturnType<typeof startServer>;

const breaks: [string, (server: Server) => unknown][] = [
  ['a restart that fails no request', (server) => server.restart()],
  ['a failed read', (server) => (server.isDown = true)],
  ['a version that goes backwards', (server) => (server.version = 95)],
  [
    'a lost write, though the version has passed the old one',
    (server) => Object.assign(server, { version: 900, lease: { resourceVersion: '80', renewTime: 'old' } }),
  ],
  ['a held watch that goes silent', (server) => (server.isSilent = true)],
  ['reads that are throttled for long', (server) => (server.statuses['/leases'] = 429)],
];

test.for(breaks)('after %s, an open watch ends and no old version resumes', async ([, cause]) => {
  const server = startServer();
  const agent = server.startAgent();
  const version = await agent.list();
  const seen = agent.watch(version);
  await server.clock.advance(1500);
  cause(server);
  await server.clock.advance(25_000);
  expect([seen[0], seen.at(-1)]).toEqual(['synced', 'Expired']);
  Object.assign(server, { isDown: false, isSilent: false, statuses: {}, version: 1000 });
  await server.clock.advance(3000);
  expect(await agent.resume(version)).toBe('Expired');
  expect(await agent.resume(await agent.list())).toBe('synced');
});

test('without a break a version resumes after any time, also across a moment of throttling', async () => {
  const server = startServer();
  const agent = server.startAgent();
  const version = await agent.list();
  await server.clock.advance(13_500);
  server.statuses['/leases'] = 429;
  await server.clock.advance(3000);
  server.statuses = {};
  await server.clock.advance(600_000);
  expect(await agent.resume(version)).toBe('synced');
});

test.for([
  ['ends the watch', 0, 'Expired'],
  ['means nothing if it is from another etcd', 5000, 'synced'],
] as const)('a delivered version that the polled list lacks %s', async ([, podOffset, last]) => {
  const server = Object.assign(startServer(), { podOffset, bookmark: podOffset + 105 });
  const agent = server.startAgent();
  const seen = agent.watch(await agent.list());
  await server.clock.advance(0);
  // Pods are at the delivered version, so the watch's own lookup has nothing to notice.
  Object.assign(server, { version: 104, podOffset: podOffset + 1 });
  await server.clock.advance(5000);
  expect(seen.at(-1)).toBe(last);
});

test('an agent vouches for a version of another only after a write that both witnessed', async () => {
  const server = startServer();
  const [first, second] = [server.startAgent(), server.startAgent()];
  expect(await second.resume(await first.list())).toBe('Expired');
  server.renew('later');
  await server.clock.advance(5000);
  const version = await first.list();
  expect(await second.resume(version)).toBe('synced');
  // An agent that finds the same Lease at its start may be in a restored copy.
  expect(await server.startAgent().resume(version)).toBe('Expired');
  expect(await first.resume('100')).toBe('Expired');
});

test('the agents of a member and of its copy never vouch for each other', async () => {
  const original = startServer();
  const copy = startServer(original.clock);
  const [first, second] = [original.startAgent(), copy.startAgent()];
  await original.clock.advance(0);
  original.renew('one time');
  copy.renew('another time');
  await original.clock.advance(5000);
  expect(await second.resume(await first.list())).toBe('Expired');
});

test('an agent without the right to Leases vouches for its own versions', async () => {
  const server = startServer();
  server.statuses['/leases'] = 403;
  const agent = server.startAgent();
  expect(await agent.resume(await agent.list())).toBe('synced');
});

test('an agent that cannot observe still lists, and its watch fails with the cause', async () => {
  const server = startServer();
  server.statuses = { '/leases': 403, '/namespaces': 403 };
  const agent = server.startAgent();
  expect(await agent.list()).toBe('100');
  expect(await agent.resume('100')).toBe('Forbidden');
});

test('a login that fails is tried once for a list', async () => {
  const api = {
    request: vi.fn<() => Promise<never>>(() => Promise.reject(new FedError('LoginFailed', 'no'))),
  };
  const observing = { clock: new ManualClock(), pollMs: 2000, signal: new Scope().signal };
  const pages = new Observer([{ api, path: '/pods' }], observing).list({ ...observing, api }, request, 500);
  await expect(pages.next()).rejects.toMatchObject({ code: 'LoginFailed' });
  expect(api.request).toHaveBeenCalledOnce();
});

test('a list whose pages fall on both sides of a restart begins again', async () => {
  const server = startServer();
  server.pages = 2;
  const seen: string[] = [];
  for await (const { type } of server.startAgent().pages()) {
    if (type === 'chunk' || seen.push(type) > 1) continue;
    server.restart();
    await server.clock.advance(0);
  }
  expect(seen).toEqual(['page', 'restart', 'page', 'page']);
});

test('a watch cache that is ahead of etcd is not watched until etcd has passed it', async () => {
  const server = startServer();
  server.cached = 200;
  const agent = server.startAgent();
  const seen = agent.watch(await agent.list());
  await server.clock.advance(10_000);
  expect([seen, server.podWatches]).toEqual([['Expired'], 0]);
  const behind = await agent.list();
  server.version = 200;
  await server.clock.advance(4000);
  expect(await agent.resume(behind)).toBe('Expired');
  expect(await agent.resume(await agent.list())).toBe('synced');
});
