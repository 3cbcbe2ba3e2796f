import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { stallMs } from '../../agent/hub/apiserver/proxy/responses.ts';
import { pluginPath, queryPath } from '../../shared/api/endpoints.ts';
import { Scope } from '../../shared/base/runtime.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import type { ApiRequest } from '../../shared/kube/transport.ts';
import { outputOf } from './sandbox.ts';
import { startBalancer } from './start-balancer.ts';
import { startFleet } from './start-fleet.ts';
import type { Exchange } from './start-interceptor.ts';
import { waitFor } from './wait-for.ts';

/** What Node.js 24 takes as its heap limit in the hub's pod and in the agent's. */
const heapLimitsMb = { hub: 560, agent: 259 };
export const residentLimits = { hub: 500e6, agent: 300e6 };

const listBytes = 40e6;
const random = (bytes: number) => randomBytes(bytes * 0.75).toString('base64');
const repetitive = (bytes: number) => 'x'.repeat(bytes);

/** Lists of 40 MB, each in the namespace of its name. The hub remembers the first. */
const shapes = {
  'large-random': { count: 40, fill: random },
  'large-repetitive': { count: 40, fill: repetitive },
  'small-random': { count: 10_000, fill: random },
};
export type Shape = keyof typeof shapes;

const listIn = (context: string, shape: Shape) =>
  `${queryPath}/${context}/proxy/api/v1/namespaces/${shape}/configmaps`;

function pluginRequest(path: string, namespace: Shape, more = {}): ApiRequest {
  const targets = [{ resource: 'configmaps', names: [] }];
  const query = { targets, namespace, table: false, detail: 'object', timeoutMs: 10_000, ...more };
  return { path: pluginPath + path, query: { query: JSON.stringify(query) } };
}

/** Every way to ask the hub for a list. */
export const doors = {
  'the fleet context': (shape) => ({ path: listIn('fleets/all', shape) }),
  'a Table': (shape) => ({
    path: listIn('fleets/all', shape),
    query: { includeObject: 'Object' },
    headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' },
  }),
  "a watch's first objects": (shape) => ({ path: listIn('fleets/all', shape), query: { watch: true } }),
  get: (shape) => pluginRequest('/list', shape),
  watch: (shape) => pluginRequest('/watch', shape),
  'get --cached': (shape) => pluginRequest('/list', shape, { cached: true, maxStaleMs: 3_600_000 }),
  "a cluster's context": (shape) => ({ path: listIn('clusters/big', shape) }),
} satisfies Record<string, (shape: Shape) => ApiRequest>;
export type Door = keyof typeof doors;

/** Stands in for the member's ConfigMaps, since a real API server would take most of the time of 50 such lists. */
function serveConfigMaps(): (exchange: Exchange) => unknown {
  const lists = new Map(
    Object.entries(shapes).map(([namespace, { count, fill }]) => {
      const objects = Array.from({ length: count }, (_, index) => {
        const metadata = { name: `map-${index}`, namespace, uid: `${index}`, resourceVersion: '1' };
        return Buffer.from(JSON.stringify({ metadata, data: { value: fill(listBytes / count) } }));
      });
      return [namespace, objects];
    }),
  );
  return ({ url: { pathname, searchParams: query }, response, forward }) => {
    const [isList, namespace = 'large-random'] = /(?:namespaces\/([^/]+))?\/configmaps$/.exec(pathname) ?? [];
    const objects = query.has('fieldSelector') ? [] : lists.get(namespace);
    if (!isList || !objects) return forward();
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    if (query.has('watch')) {
      const timer = setTimeout(() => response.end(), Number(query.get('timeoutSeconds')) * 1000);
      return response.once('close', () => clearTimeout(timer));
    }
    const from = Number(query.get('continue'));
    const to = from + (Number(query.get('limit')) || objects.length);
    const metadata = `"metadata":{"resourceVersion":"1","continue":"${to < objects.length ? to : ''}"}`;
    const isTable = query.has('includeObject');
    const columns = '"columnDefinitions":[{"name":"Name","type":"string","format":"name"}]';
    response.write(isTable ? `{"kind":"Table",${metadata},${columns},"rows":[` : `{${metadata},"items":[`);
    function* pieces() {
      const batch = [];
      for (const [offset, object] of objects!.slice(from, to).entries()) {
        const opening = isTable ? `{"cells":["map-${from + offset}"],"object":` : '';
        batch.push(Buffer.from((offset > 0 ? ',' : '') + opening), object, Buffer.from(isTable ? '}' : ''));
        if (object.length > 1e5 || offset % 50 === 49) yield Buffer.concat(batch.splice(0));
      }
      yield Buffer.concat([...batch, Buffer.from(']}')]);
    }
    // A reader that leaves is no fault.
    return pipeline(pieces, response).catch(() => {});
  };
}

export type Crowd = Awaited<ReturnType<typeof startCrowd>>;

/** One member with large lists, its agent and a hub under the heap limits of their pods, and readers to crowd them. */
export async function startCrowd() {
  const heapLimit = (mb: number) => ({ NODE_OPTIONS: `--max-old-space-size=${mb}` });
  const fleet = await startFleet({
    members: [{ name: 'big', controllers: false, intercept: true }],
    controlPlane: { controllers: false },
    hub: { startBalancer, initFlags: ['--remember=none'], env: heapLimit(heapLimitsMb.hub) },
  });
  const member = fleet.member('big');
  member.interceptor.handler = serveConfigMaps();
  await member.agent.restart('SIGKILL', { env: heapLimit(heapLimitsMb.agent) });
  outputOf(await fleet.fed(['init', '--remember=configmaps']), 'kubectl fed init');
  await waitFor(() => fleet.fed(['get', 'configmaps', '-A', '--cached']), {
    until: ({ code }) => code === 0,
    timeoutMs: 60_000,
  });
  const { url, authority, tokens } = fleet.controlPlane;
  const credentials = { ca: authority.cert, headers: { authorization: `Bearer ${tokens.admin}` } };
  const client = new ApiClient({ server: new URL(url), credentials: async () => credentials });
  fleet.sandbox.defer(() => client.close());

  /**
   * Opens readers that read nothing, and runs `meanwhile` until no more bytes move. Watches that are refused keep
   * trying, so it also returns when the hub begins to drop the readers.
   */
  async function stall(count: number, request: ApiRequest, meanwhile: () => Promise<unknown>) {
    const scope = new Scope(fleet.sandbox.signal);
    const answers = Array.from({ length: count }, () => client.request({ ...request, signal: scope.signal }));
    for (const answer of answers) answer.catch(() => {});
    const moved = () => member.relays.api.bytes.down + fleet.hub.relays.api.bytes.down;
    const [start, dropAt] = [moved(), performance.now() + stallMs];
    for (let before = -Infinity; moved() - start < 1e6 || moved() - before > 1e6;) {
      before = moved();
      await meanwhile();
      if (performance.now() > dropAt) break;
    }
    return { answers, [Symbol.dispose]: () => scope.abort() };
  }

  /** Runs `kubectl fed get -o json`, and counts what it prints. */
  async function get(shape: Shape, ...flags: string[]) {
    const child = fleet.spawnFed(['get', 'configmaps', '-n', shape, '-o', 'json', ...flags]);
    let bytes = 0;
    child.stdout!.on('data', ({ length }: Buffer) => (bytes += length));
    const [[code], stderr] = await Promise.all([once(child, 'close'), text(child.stderr!)]);
    return { code, stderr, isWhole: bytes > listBytes };
  }

  /** Adds a replica, and sends every request to the one that does not hold the member's tunnel. */
  async function readThroughReplica(): Promise<void> {
    const { hub } = fleet;
    await hub.addReplica('second');
    const hubs = async () => JSON.parse(outputOf(await fleet.fed(['hubs', '-o', 'json']), 'hubs')).items;
    // The tunnel stays on the first replica, whichever of them owns the cluster.
    await waitFor(hubs, {
      until: (items) =>
        items.length === 2 && items.every(({ name, tunnels }) => tunnels === (name === hub.name ? 1 : 0)),
    });
    await hub.balancers!.api.setTarget(hub.apiPort, false);
    hub.relays.api.cut();
    await waitFor(async () => (await fleet.fed(['get', 'namespaces'])).code === 0);
  }

  return { fleet, member, client, stall, get, readThroughReplica };
}
