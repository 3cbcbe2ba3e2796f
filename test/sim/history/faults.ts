/** What can go wrong with a member, the hub and its files. Each fault resolves once it has healed. */
import { type Disk, directoryOf, sharedBucket } from '../disk.ts';
import { type Fleet, type Pod, until, wait } from '../fleet.ts';
import type { Route } from '../network.ts';
import { currentProcess, type World } from '../platform.ts';
import type { Random } from '../random.ts';
import { type Effects, gossipMs, roundMs } from './ledger.ts';
import type { Writer } from './writer.ts';

export interface Scene {
  world: World;
  fleet: Fleet;
  writer: Writer;
  random: Random;
  /** Whether the files are in one bucket, and not in each replica's directory. */
  isShared: boolean;
  /** What the hub has seen is in its files after this long. */
  savedMs: number;
  lasts: () => Promise<void>;
  /** Fails the run unless the hub has last-known rows, if nothing can have destroyed them. */
  expectRows: () => Promise<void>;
}

export interface Fault extends Effects {
  name: string;
  /** A storm has one fault of each target. */
  target: 'member' | 'hub' | 'files' | 'clock';
  run: () => Promise<unknown>;
}

/** Returns nothing if the fleet does not suit the fault. */
export type FaultMaker = (scene: Scene) => Fault | undefined;

/** The hub takes a shorter pause for being busy. */
const unnoticedPauseMs = 11_000;
const effects = ['drop', 'refuse'] as const;
const touches = (host: string) => (route: Route) => route.client === host || route.server === host;
const untilReady = (pod: Pod) => until(() => pod.isDead || pod.readyAt > -Infinity);
const disksOf = ({ fleet, isShared }: Scene): Disk[] =>
  isShared ? [sharedBucket()] : fleet.hubs.map(({ host }) => directoryOf(host));
/** Whether the files survive the loss of one replica's directory. */
const isRedundant = ({ fleet, isShared }: Scene) => isShared || fleet.hubs.length > 1;

async function during({ lasts }: Scene, ...undo: (() => void)[]) {
  await lasts();
  for (const one of undo) one();
}

function cutAgent({ world, fleet }: Scene, effect: (typeof effects)[number]) {
  const [{ nodes, api }] = fleet.members;
  return world.network.block(effect, ({ client, server }) => nodes.includes(client) && server !== api.host);
}

/** A container that is restarted keeps its directory. */
async function restart({ fleet, random }: Scene, pod: Pod, host: string | undefined = pod.host) {
  pod.kill();
  await wait(random.between(100, 3000));
  fleet.endpoints.delete(pod.host);
  await wait(random.pick([0, 0, 20_000]));
  await untilReady(fleet.startHub(host));
}

const ofMember: FaultMaker[] = [
  (scene) => {
    const effect = scene.random.pick(effects);
    const run = () => during(scene, cutAgent(scene, effect));
    return {
      name: `${effect} the agent's packets to the hub`,
      target: 'member',
      lagMs: effect === 'drop' ? roundMs : gossipMs,
      run,
    };
  },
  (scene) => ({
    name: 'cut the agent off until the versions that it could resume from have expired',
    lagMs: gossipMs,
    target: 'member',
    run: () => during(scene, () => scene.fleet.members[0].api.compact(), cutAgent(scene, 'refuse')),
  }),
  (scene) => ({
    name: 'kill the agent',
    lagMs: gossipMs,
    target: 'member',
    async run() {
      const [member] = scene.fleet.members;
      for (const pod of scene.fleet.agentsOf(member)) pod.kill();
      await scene.lasts();
      scene.fleet.startAgent(member, member.nodes[0]);
    },
  }),
  ({ world, fleet, writer, lasts }) => ({
    name: 'restore the member from a backup',
    target: 'member',
    async run() {
      const [{ api }] = fleet.members;
      const restore = api.backUp();
      await lasts();
      const start = world.network.block('refuse', touches(api.host));
      await wait(1000);
      restore();
      writer.record();
      await lasts();
      start();
    },
  }),
];

const ofHub: FaultMaker[] = [
  (scene) => {
    const pods = scene.random.pick([scene.fleet.hubs, [scene.random.pick(scene.fleet.hubs)]]);
    const run = () => Promise.all(pods.map((pod) => restart(scene, pod)));
    return {
      name: `crash ${pods.map(({ host }) => host).join()}`,
      target: 'hub',
      forgetsMs: scene.savedMs,
      run,
    };
  },
  (scene) => {
    const remains = scene.random.pick(['nothing', 'torn', 'whole'] as const);
    let writesLeft = scene.random.between(0, 3);
    return {
      name: `crash the replica that makes write ${writesLeft + 1} from now, leaving it ${remains}`,
      target: 'hub',
      // A torn file may be the one that compaction meant to replace others with, but those must then still be there.
      forgetsMs: scene.savedMs,
      async run() {
        const disks = disksOf(scene);
        let victim: Pod | undefined;
        for (const disk of disks)
          disk.onWrite = () => {
            if (victim || writesLeft-- > 0) return undefined;
            (victim = currentProcess() as Pod).kill();
            return remains;
          };
        const endsAt = scene.world.scheduler.now + 2 * scene.savedMs;
        await until(() => victim !== undefined || scene.world.scheduler.now > endsAt);
        for (const disk of disks) disk.onWrite = undefined;
        if (victim) await restart(scene, victim);
      },
    };
  },
  (scene) => {
    const pod = scene.random.pick(scene.fleet.hubs);
    return {
      name: `lose ${pod.host} with its directory`,
      target: 'hub',
      forgetsMs: isRedundant(scene) ? scene.savedMs : Infinity,
      run: () => restart(scene, pod, `${pod.host}x`),
    };
  },
  (scene) => {
    const pod = scene.random.pick(scene.fleet.hubs);
    const run = () => during(scene, pod.pause());
    return {
      name: `pause ${pod.host}`,
      target: 'hub',
      lagMs: unnoticedPauseMs,
      forgetsMs: scene.savedMs,
      run,
    };
  },
  (scene) => {
    const pod = scene.random.pick(scene.fleet.hubs);
    const isCut = (route: Route) => touches(pod.host)(route) && /^(hub|control)/.test(route.client);
    return {
      name: `part ${pod.host} from the other replicas and the control plane`,
      target: 'hub',
      lagMs: roundMs,
      forgetsMs: scene.savedMs,
      run: () => during(scene, scene.world.network.block('drop', isCut)),
    };
  },
  ({ fleet, random }) => ({
    name: 'roll out the hub',
    target: 'hub',
    async run() {
      const stops: Promise<void>[] = [];
      for (const pod of fleet.hubs) {
        await untilReady(fleet.startHub());
        stops.push(fleet.terminate(pod, random.between(0, 1000)));
        await wait(random.between(0, 5000));
      }
      await Promise.all(stops);
    },
  }),
];

const ofFiles: FaultMaker[] = [
  (scene) => {
    const { random } = scene;
    const isEverywhere = random.between(0, 3) === 0;
    const disks = isEverywhere ? disksOf(scene) : [random.pick(disksOf(scene))];
    const name = random.pick([...disks[0]!.files.keys()]);
    const harm = random.pick(['lose', 'corrupt', 'cut']);
    if (!name) return undefined;
    return {
      name: `${harm} ${name} ${isEverywhere ? 'everywhere' : 'in one place'}`,
      target: 'files',
      // Damage that nobody has read yet may be in the copy that outlives the other.
      forgetsMs: Infinity,
      async run() {
        for (const disk of disks.filter(({ files }) => files.has(name))) {
          const data = disk.files.get(name)!;
          if (harm === 'lose') disk.files.delete(name);
          else if (harm === 'cut') disk.files.set(name, data.subarray(0, random.between(0, data.length - 1)));
          else if (data.length > 0) disk.corrupt(name, random.between(0, data.length - 1));
        }
      },
    };
  },
  (scene) => ({
    name: 'fill the disk',
    target: 'files',
    // The hub makes room by deleting the oldest history.
    forgetsMs: Infinity,
    run() {
      const disk = scene.random.pick(disksOf(scene));
      disk.capacity = disk.bytes + scene.random.between(0, 500);
      return during(scene, () => (disk.capacity = Infinity));
    },
  }),
  (scene) => {
    const isDown = scene.random.between(0, 1) === 0;
    return {
      name: isDown ? 'fail every call to the disk' : 'hang every call to the disk',
      target: 'files',
      forgetsMs: scene.savedMs,
      run() {
        const disk = scene.random.pick(disksOf(scene));
        Object.assign(disk, { isDown, stalls: Number(!isDown) });
        return during(scene, () => Object.assign(disk, { isDown: false, stalls: 0 }));
      },
    };
  },
];

const setClock: FaultMaker = (scene) => {
  const skewMs = scene.random.pick([-20_000, -3000, 3000, 20_000]);
  const pods = scene.random.pick([scene.fleet.hubs, [scene.random.pick(scene.fleet.hubs)]]);
  return {
    name: `set the clock of ${pods.map(({ host }) => host).join()} by ${skewMs} ms`,
    target: 'clock',
    skewMs,
    run() {
      for (const pod of pods) pod.wallOffsetMs = skewMs;
      return during(scene, () => pods.forEach((pod) => (pod.wallOffsetMs = 0)));
    },
  };
};

/** The case that the store is for. It strikes alone, so that the hub has no excuse. */
export const darkRestart: FaultMaker = (scene) => ({
  name: 'cut the agent off, and then crash every replica',
  lagMs: gossipMs,
  target: 'hub',
  async run() {
    const heal = cutAgent(scene, 'refuse');
    await wait(20_000);
    await Promise.all(
      scene.fleet.hubs.map((pod) => restart(scene, pod, scene.isShared ? `${pod.host}x` : pod.host)),
    );
    await wait(3000);
    await scene.expectRows();
    heal();
  },
});

export const faults = [...ofMember, ...ofHub, ...ofFiles, setClock];
