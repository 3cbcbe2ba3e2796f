import { readFileSync, writeFileSync } from 'node:fs';
import { finished } from 'node:stream/promises';
import { Pool } from 'undici';
import type { Member } from '../harness/create-member.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { copyObjects } from './copy-objects.ts';
import { countOutput } from './count-output.ts';
import { cpuMs, median, note, race, report, seconds } from './measure.ts';

export const memberNames = ['eu-1', 'eu-2', 'eu-3', 'us-1', 'us-2'];
const podsEach = 2000;
const rounds = 5;

export const formats = {
  table: {
    args: ['get', 'pods', '-A'],
    marker: ' web-',
    query: { includeObject: 'Metadata' },
    accept: 'application/json;as=Table;v=v1;g=meta.k8s.io',
  },
  json: {
    args: ['get', 'pods', '-A', '-o', 'json'],
    marker: '"kind": "Pod"',
    query: {},
    accept: 'application/json',
  },
};
type Format = (typeof formats)[keyof typeof formats];
type Work = () => Promise<unknown>;

/** Five real members of 2,000 pods each, and the ways to read them all. */
export async function startReadingFleet() {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: memberNames.map((name) => ({ name, controllers: false })),
  });
  const members = [...fleet.members.values()];
  const pools = members.map(({ url, authority }) => new Pool(url, { connect: { ca: authority.cert } }));
  fleet.sandbox.defer(() => Promise.all(pools.map((pool) => pool.destroy())));

  const fed =
    ({ args, marker }: Format, ...flags: string[]): Work =>
    () =>
      countOutput(fleet, ['fed', ...args, ...flags], { marker, count: members.length * podsEach });

  const cpuByProcess = () => ({
    command: cpuMs(process.pid, 'children'),
    hub: cpuMs(fleet.hub.pid!),
    agents: members.reduce((sum, { agent }) => sum + cpuMs(agent.pid!), 0),
    'API servers': [fleet.controlPlane, ...members].reduce(
      (sum, { apiServer }) => sum + cpuMs(apiServer.pid!),
      0,
    ),
    etcd: cpuMs(fleet.etcd.process.pid!),
    benchmark: cpuMs(process.pid),
  });

  try {
    await Promise.all(members.map(bypassApiRelay));
    const [first = '', ...others] = memberNames;
    await fleet.member(first).createPods({ count: podsEach, namespace: 'shop' });
    for (const resource of ['namespaces/shop', 'pods/shop/'])
      await copyObjects(fleet.etcd, resource, first, others);
    // The copies share resource versions, as no API server's writes do, so a watch that resumes can miss some.
    await fleet.hub.restartEmpty();
    for (const name of memberNames) await fleet.waitForState(name, 'Ready');
    await waitFor(fed(formats.table, '--cached'), {
      what: 'every pod to be remembered',
      until: () => true,
      intervalMs: 1000,
    });
  } catch (error) {
    await fleet.stop();
    throw error;
  }

  return {
    fleet,
    members,
    fed,

    /** The baseline: one kubectl for each member, all in parallel. */
    kubectl:
      ({ args, marker }: Format, flagsOf: (index: number) => string[] = () => []): Work =>
      () =>
        Promise.all(
          members.map(({ name }, index) =>
            countOutput(fleet, [...args, '--context', name, ...flagsOf(index)], { marker, count: podsEach }),
          ),
        ),

    /** Fetches the same bytes from the members on open connections, and discards them. */
    floor:
      ({ query, accept }: Format): Work =>
      () =>
        Promise.all(
          members.map(async ({ tokens }, index) => {
            const headers = { accept, authorization: `Bearer ${tokens.admin}`, 'user-agent': 'bench' };
            const answer = await pools[index]!.request({
              method: 'GET',
              path: '/api/v1/pods',
              query,
              headers,
            });
            if (answer.statusCode !== 200) throw new Error(`the floor got ${answer.statusCode}`);
            await finished(answer.body.resume());
          }),
        ),

    /** Races the contenders, and prints each beside `kubectl` and its target, with the processor time that it took. */
    compare: async (kubectl: Work, contenders: Record<string, [Work, target?: number]>) => {
      const all: typeof contenders = { baseline: [kubectl], ...contenders };
      const runs = Object.entries(all).map(([what, [work, target]]) => ({
        what,
        work,
        target,
        used: [] as number[][],
      }));
      const profiled = runs.map(({ what, work, used }) => [
        what,
        async () => {
          const before = Object.values(cpuByProcess());
          await work();
          used.push(Object.values(cpuByProcess()).map((ms, index) => ms - before[index]!));
        },
      ]);
      const times = await race<string>(Object.fromEntries(profiled), rounds);
      for (const { what, target, used } of runs) {
        const ratio = times.baseline! / times[what]!;
        const beside = `${ratio.toFixed(2)} times as fast as the baseline (${seconds(times.baseline!)})`;
        if (target) report(what, seconds(times[what]!), `${beside}, target ${target}`, ratio >= target);
        else note(what, seconds(times[what]!), what === 'baseline' ? 'one kubectl for each member' : beside);
        const shares = Object.keys(cpuByProcess()).map(
          (name, index) => `${name} ${median(used.slice(1).map((run) => run[index]!))}`,
        );
        console.log(`    CPU in ms: ${shares.join(', ')}`);
      }
    },
  };
}

/** kubectl has no relay on its way to an API server, and a real agent has none either. */
async function bypassApiRelay({ agent, relays, url }: Member): Promise<void> {
  const { path } = agent.kubeconfig;
  writeFileSync(path, readFileSync(path, 'utf8').replace(relays.api.url, url));
  await agent.restart();
}
