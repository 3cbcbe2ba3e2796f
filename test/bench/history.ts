import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { createGauge, probed } from '../soak/create-gauge.ts';
import { ChangingPods, namespaceOf, podAt, podsPerNamespace } from './changing-pods.ts';
import { countOutput } from './count-output.ts';
import { note, report, seconds, timeMs } from './measure.ts';

/** The limits of time are for this many pods and as many changes, and grow in step with them. */
export const historySize = 100_000;
const limits = { restartMs: 3000, changesMs: 2000, atRatio: 2, bytes: 300 };
/** How much longer a pod or a change may take at the larger size, for time to count as linear. */
const linear = 1.25;
/** Keeping even a pointer and a time for each change would take more than this. */
const flatBytesPerChange = 16;
const name = 'big';

/** The time for one pod or change at the first size that was run, by figure. */
const paces = new Map<string, number>();

/** One member with `count` simulated pods, which go through over twice as many changes. */
export async function benchHistory(count: number): Promise<void> {
  const scale = count / historySize;
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [],
    hub: {
      env: probed,
      initFlags: [`--cache-size=${Math.ceil(256 * scale)}Mi`, `--store-size=${Math.ceil(scale)}Gi`],
    },
  });
  try {
    await measure(fleet, count, scale);
  } finally {
    await fleet.stop();
  }
}

async function measure(fleet: Fleet, count: number, scale: number): Promise<void> {
  const pods = new ChangingPods(count);
  const member = await fleet.addCluster({ name, controllers: false, intercept: true });
  member.interceptor.handler = ({ url, response, forward }) =>
    url.pathname.endsWith('/pods') ? pods.serve(url, response) : forward();
  const metrics = `127.0.0.1:${await reservePort(fleet.sandbox)}`;
  const routes = [member.relays.tunnel, member.relays.heartbeat];
  const reads = {
    table: { args: ['-A'], marker: ' web-', count },
    JSON: { args: ['-A', '-o', 'json'], marker: '"kind": "Pod"', count },
    'one namespace': { args: ['-n', namespaceOf(count / 2)], marker: 'web-', count: podsPerNamespace },
  };
  const get = ({ args, ...expected }: (typeof reads)['table'], flags: string[], code = 0) =>
    timeMs(() => countOutput(fleet, ['fed', 'get', 'pods', ...args, ...flags], { ...expected, code }));

  function reportGrowth(what: string, ms: number): void {
    const pace = paces.get(what);
    if (pace === undefined) return void paces.set(what, ms / count);
    const growth = ms / count / pace;
    report(
      '    time for each, against the other size',
      growth.toFixed(2),
      `limit ${linear}`,
      growth <= linear,
    );
  }

  function reportTime(what: string, ms: number, limitMs: number): void {
    report(what, seconds(ms), `limit ${seconds(limitMs * scale)}`, ms <= limitMs * scale);
    reportGrowth(what, ms);
  }

  /** Waits until the hub is in sync, and has the pod that the latest change or else the list ended with. */
  async function catchUp(): Promise<void> {
    const { metadata } =
      pods.allowed > 0 ? pods.change(pods.allowed - 1).pod : podAt(count - 1, 0, 'running');
    const args = ['get', 'pod', metadata.name, '-n', metadata.namespace, '--cached'];
    await waitFor(
      () =>
        fleet.fed([
          ...args,
          '-o',
          'jsonpath={.metadata.resourceVersion}{.items[*].metadata.resourceVersion}',
        ]),
      {
        what: 'the hub to catch up',
        until: ({ code, stdout }) => code === 0 && stdout.includes(metadata.resourceVersion),
        timeoutMs: 300_000 * scale,
        intervalMs: 1000,
      },
    );
  }

  async function change(upTo: number): Promise<void> {
    pods.allowed = upTo;
    await catchUp();
  }

  /** Returns a moment shortly before this many changes, so that the hub cannot answer for it with its present rows. */
  async function momentBefore(upTo: number): Promise<Date> {
    await change(upTo - count / 100);
    const moment = new Date();
    await change(upTo);
    return moment;
  }

  /** Cuts the member off, which makes the hub save. Returns the size of the store once that has settled. */
  async function goDark(): Promise<number> {
    for (const route of routes) route.refuse();
    await fleet.waitForState(name, 'Offline');
    let last = 0;
    const until = (bytes: number) => bytes > 0 && last === (last = bytes);
    return waitFor(() => sizeOf(fleet.hub.dataDir), {
      what: 'the save',
      until,
      timeoutMs: 60_000 * Math.ceil(scale),
      intervalMs: 3000 * Math.ceil(scale),
    });
  }

  async function comeBack(): Promise<void> {
    await Promise.all(routes.map((route) => route.heal()));
    await catchUp();
  }

  /** The past is read first, so that it gains nothing from a warm hub. */
  async function compare(when: string, moment: Date): Promise<void> {
    for (const [format, read] of Object.entries(reads)) {
      const atMs = await get(read, ['--at', moment.toISOString()]);
      const cachedMs = await get(read, ['--cached']);
      const beside = `${(atMs / cachedMs).toFixed(2)} of --cached's ${seconds(cachedMs)}; limit ${limits.atRatio}`;
      report(`--at ${when}, ${format}`, seconds(atMs), beside, atMs <= limits.atRatio * cachedMs);
      reportGrowth(`${when} ${format}`, atMs);
    }
  }

  function reportBytes(what: string, bytes: number): void {
    report(
      `on disk for each ${what}`,
      `${Math.round(bytes)} B`,
      `limit ${limits.bytes} B`,
      bytes <= limits.bytes,
    );
  }

  note('pods, and changes in each of two runs', `${count}`);
  outputOf(await member.join(), 'kubectl fed join');
  await member.startAgent();
  await catchUp();
  reportBytes('pod', (await goDark()) / count);

  for (const format of ['one namespace', 'table'] as const) {
    await fleet.hub.restart('SIGKILL', { args: [`--metrics-listen=${metrics}`] });
    const ms = await get(reads[format], [], 3);
    reportTime(`dark rows after a restart, ${format}`, ms, limits.restartMs);
  }
  await comeBack();
  // The new owner has written a checkpoint of its own, which no change has caused.
  const resumedBytes = await goDark();
  await comeBack();

  await compare('soon after a checkpoint', await momentBefore(count / 50));
  await compare('after many changes', await momentBefore(count));

  // The hour begins before the history does, so these exit 3.
  const changes = ['fed', 'changes', 'pods', '-A', '--since', '1h'];
  const created = count / 5;
  for (const [format, flags, marker] of [
    ['table', [], ' created '],
    ['table with --show-status', ['--show-status'], ' created '],
    ['JSON', ['-o', 'json'], '"type":"created"'],
  ] as const) {
    const ms = await timeMs(() =>
      countOutput(fleet, [...changes, ...flags], { marker, count: created, code: 3 }),
    );
    reportTime(`changes --since 1h, ${format}`, ms, limits.changesMs);
  }

  const gauge = createGauge(fleet.sandbox, 'hub', fleet.hub.pid!);
  /** The present rows are left out. Their size swings with the changes that are not packed yet, within `--cache-size`. */
  async function sample() {
    const { liveMB, residentMB } = await gauge.sample(0, false);
    const [, cacheBytes] = /^fed_hub_cache_bytes (\d+)/m.exec(
      await (await fetch(`http://${metrics}/metrics`)).text(),
    )!;
    return { liveMB: liveMB - Number(cacheBytes) / 1e6, residentMB };
  }
  // Both samples follow changes and a save, so that only the length of the history differs.
  await change(count + count / 10);
  await goDark();
  const early = await sample();
  await comeBack();
  await change(2 * count + count / 10);
  reportBytes('change, with later checkpoints', ((await goDark()) - resumedBytes) / pods.allowed);
  const late = await sample();
  const each = ((late.liveMB - early.liveMB) * 1e6) / count;
  report(
    "the hub's live memory beside its rows, for each change",
    `${each.toFixed(0)} B`,
    `from ${early.liveMB.toFixed(0)} to ${late.liveMB.toFixed(0)} MB; limit ${flatBytesPerChange} B`,
    each <= flatBytesPerChange,
  );
  note(
    "the hub's resident memory",
    `${late.residentMB.toFixed(0)} MB`,
    `from ${early.residentMB.toFixed(0)} MB`,
  );
}

function sizeOf(dir: string): number {
  return readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .map((path) => statSync(join(dir, path), { throwIfNoEntry: false }))
    .reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);
}
