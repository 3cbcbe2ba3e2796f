import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { createInterface } from 'node:readline';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { serveSyntheticPods, syntheticPod } from '../harness/synthetic-pods.ts';
import { waitFor } from '../harness/wait-for.ts';
import { median, report, residentBytes, timeMs } from './measure.ts';

const names = ['eu-1', 'us-1'];
const podsEach = 200;
const eventCount = 1_000_000;
const batchEvents = 100;
/** Garbage makes resident memory swing by about this much. */
const flatRatio = 1.25;

/** The median of how much later than a direct kubectl watch the fleet watch prints the same write. */
async function addedDelayMs(fleet: Fleet, prefix: string): Promise<number> {
  const { api, kubeconfig } = fleet.member('eu-1');
  const args = ['get', 'configmaps', '-w', '-o', 'name'];
  const children = [
    fleet.sandbox.spawn(fleet.binaries.kubectl, args, { env: { KUBECONFIG: kubeconfig } }),
    fleet.spawnFed(args),
  ];
  const seen = children.map((child) => {
    const times = new Map<string, number>();
    createInterface(child.stdout!).on('line', (line) => times.set(line.split('/')[1]!, performance.now()));
    return times;
  });
  const delays: number[] = [];
  for (let index = 0; index < 100; index++) {
    const name = `${prefix}-${index}`;
    await api.post('/api/v1/namespaces/default/configmaps', { metadata: { name } });
    await waitFor(() => seen.every((times) => times.has(name)), { intervalMs: 20 });
    delays.push(seen[1]!.get(name)! - seen[0]!.get(name)!);
  }
  for (const child of children) child.kill();
  return median(delays.slice(1));
}

/** Makes a member's pods in `shop` change as fast as its watch is read. They are cut down to their metadata. */
function flood(fleet: Fleet, name: string): void {
  const halves = Array.from({ length: podsEach }, (_, index) => {
    const { metadata } = syntheticPod(index, '@');
    const object = { metadata: { ...metadata, managedFields: undefined, ownerReferences: undefined } };
    return `${JSON.stringify({ type: 'MODIFIED', object })}\n`.split('@');
  });
  const last = 1 + eventCount / names.length;
  async function stream(response: ServerResponse, from: number): Promise<void> {
    for (let version = from; version < last && !response.destroyed;) {
      let text = '';
      for (const end = Math.min(version + batchEvents, last); version < end;)
        text += halves[++version % podsEach]!.join(`${version}`);
      if (!response.write(text)) await once(response, 'drain');
    }
  }
  fleet.member(name).interceptor.handler = ({ url, response, forward }) => {
    const query = url.searchParams;
    if (!url.pathname.endsWith('/shop/pods')) return forward();
    if (query.has('watch')) return stream(response, Number(query.get('resourceVersion')));
    if (!query.has('fieldSelector')) return serveSyntheticPods(url, response, podsEach);
    return response.end(JSON.stringify({ metadata: { resourceVersion: `${last}` }, items: [] }));
  };
}

async function benchFlood(fleet: Fleet): Promise<void> {
  for (const name of names) flood(fleet, name);
  const child = fleet.spawnFed(['watch', 'pods', '-n', 'shop', '-o', 'json', '--watch-only']);
  const pids = { hub: fleet.hub.pid!, agent: fleet.member('eu-1').agent.pid!, plugin: child.pid! };
  const samples: number[][] = [];
  let count = 0;
  const ms = await timeMs(async () => {
    for await (const line of createInterface(child.stdout!)) {
      if (!line.startsWith('{"type":"MODIFIED"')) continue;
      if (++count % (eventCount / 20) === 0) samples.push(Object.values(pids).map(residentBytes));
      if (count === eventCount) break;
    }
  });
  child.kill();
  if (count < eventCount) throw new Error(`the watch ended after ${count} events`);
  const rate = Math.round((count / ms) * 1000);
  report('events a second through one hub', `${rate}`, 'at least 5000', rate >= 5000);
  for (const [index, part] of Object.keys(pids).entries()) {
    const mebibytes = (from: number) =>
      Math.round(median(samples.slice(from, from + 5).map((sample) => sample[index]!)) / 2 ** 20);
    const [early, late] = [mebibytes(5), mebibytes(15)];
    report(
      `${part} memory late in a million events`,
      `${late} MiB`,
      `${early} MiB in their second quarter`,
      late < early * flatRatio,
    );
  }
}

export async function benchWatching(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, intercept: true })),
  });
  async function delay(what: string, prefix: string): Promise<void> {
    const ms = await addedDelayMs(fleet, prefix);
    report(what, `${ms.toFixed(1)} ms`, 'median; limit 10 ms', ms < 10);
  }
  try {
    await benchFlood(fleet);
    await delay('delay added to a direct watch', 'whole');
    for (const relay of Object.values(fleet.member('us-1').relays)) relay.blackHole();
    await delay('the same with one member black-holed', 'holed');
  } finally {
    await fleet.stop();
  }
}
