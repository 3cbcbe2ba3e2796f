/** What can go wrong. Each fault resolves once it has healed, and tells the judge whom it really harms. */
import { controlPlaneHost, type Fleet, type Member, paths, type Pod, until, wait } from './fleet.ts';
import type { Judge } from './judge.ts';
import type { Network, Route } from './network.ts';
import type { Random } from './random.ts';

export interface Scene {
  fleet: Fleet;
  network: Network;
  judge: Judge;
  random: Random;
  /** Resolves when the fault is to end. */
  lasts: () => Promise<void>;
}

export interface Fault {
  name: string;
  run(): Promise<unknown>;
}

/** Returns nothing if the fleet has no target for the fault at this moment. */
export type FaultMaker = (scene: Scene) => Fault | undefined;

async function during({ lasts }: Scene, ...undo: (() => void)[]) {
  await lasts();
  for (const one of undo) one();
}

/** A throttled process runs in short slices, with pauses between them. */
async function starve({ random, lasts }: Scene, pods: Pod[], longestPauseMs: number) {
  let isOver = false;
  const slices = pods.map(async (pod) => {
    while (!isOver) {
      const resume = pod.pause();
      await wait(random.between(longestPauseMs / 4, longestPauseMs));
      resume();
      await wait(random.between(5, 50));
    }
  });
  await lasts();
  isOver = true;
  await Promise.all(slices);
}

const pauses = [200, 1000, 2000, 4000];
const effects = ['drop', 'refuse'] as const;
const untilReady = (pod: Pod) => until(() => pod.isDead || pod.readyAt > -Infinity);
/** An agent cannot start without its API server, whose outage may last until every other fault has ended. */
const untilAgentReady = (pod: Pod) => Promise.race([untilReady(pod), wait(60_000)]);
const joins = (a: string, b: string) => (route: Route) =>
  (route.client === a && route.server === b) || (route.client === b && route.server === a);
const touches = (host: string) => (route: Route) => route.client === host || route.server === host;

/** Makes a fault of the hub or its control plane. No member is to blame for any of these. */
function onHub(make: (scene: Scene, pod: Pod) => Fault | undefined): FaultMaker {
  return (scene) => {
    const pod = scene.random.pick(scene.fleet.hubs.filter(({ isTaken }) => !isTaken));
    const fault = pod && make(scene, pod);
    if (!fault) return undefined;
    const end = scene.judge.note(undefined);
    return { name: fault.name, run: () => fault.run().then(end) };
  };
}

function onMember(make: (scene: Scene, member: Member) => Fault | undefined): FaultMaker {
  return (scene) => make(scene, scene.random.pick(scene.fleet.members));
}

/** Makes a fault that stops, pauses or replaces agents. A member has one of those at a time. */
function onAgents(make: (scene: Scene, member: Member, pods: Pod[]) => Fault | undefined): FaultMaker {
  return onMember((scene, member) => {
    const fault = member.isTaken ? undefined : make(scene, member, scene.fleet.agentsOf(member));
    if (!fault) return undefined;
    member.isTaken = true;
    return { name: fault.name, run: () => fault.run().then(() => (member.isTaken = false)) };
  });
}

function cutPath(path: keyof typeof paths | 'both'): FaultMaker {
  return onMember((scene, member) => {
    if (path !== 'both' && !member.hasTwoPaths) return undefined;
    const effect = scene.random.pick(effects);
    const names = path === 'both' ? Object.values(paths) : [paths[path]];
    const covers = ({ client, dialed }: Route) => member.nodes.includes(client) && names.includes(dialed);
    const harm = path === 'heartbeat' ? 'impaired' : 'unreachable';
    return {
      name: `${effect} ${member.name}'s ${path === 'both' ? 'heartbeats and tunnel' : `${path}s`}`,
      run: () => during(scene, scene.network.block(effect, covers), scene.judge.note(member, harm)),
    };
  });
}

/** The faults that leave a member unreadable. */
export const outages: FaultMaker[] = [
  cutPath('tunnel'),
  cutPath('both'),
  onMember((scene, member) => {
    const effect = scene.random.pick(effects);
    return {
      name: `${effect} requests to ${member.name}'s API server`,
      run: () =>
        during(
          scene,
          scene.network.block(effect, touches(member.api.host)),
          scene.judge.note(member, 'apiServerDown'),
        ),
    };
  }),
  onAgents((scene, member, pods) => ({
    name: `kill ${member.name}'s agents`,
    async run() {
      for (const pod of pods) pod.kill();
      await during(scene, scene.judge.note(member, 'unreachable'));
      for (const node of member.nodes) scene.fleet.startAgent(member, node);
    },
  })),
  onAgents((scene, member, pods) => ({
    name: `stall ${member.name}'s agents`,
    run: () => during(scene, ...pods.map((pod) => pod.pause()), scene.judge.note(member, 'unreachable')),
  })),
];

const rollOutHub = onHub(({ fleet, random }) => {
  const pods = fleet.hubs;
  if (pods.some(({ isTaken }) => isTaken)) return undefined;
  return {
    name: 'roll out the hub',
    async run() {
      const stops: Promise<void>[] = [];
      for (const pod of pods) pod.isTaken = true;
      for (const pod of pods) {
        await untilReady(fleet.startHub());
        stops.push(fleet.terminate(pod, random.between(0, 1000)));
        await wait(random.between(0, 5000));
      }
      await Promise.all(stops);
    },
  };
});

/** The changes that an operator makes on purpose, which no user should notice. */
export const plannedChanges: FaultMaker[] = [
  rollOutHub,
  onHub(({ fleet, random }, pod) =>
    fleet.hubs.length < 2
      ? undefined
      : {
          name: `evict ${pod.host}`,
          run: () =>
            Promise.all([
              fleet.terminate(pod, random.between(0, 1000)),
              wait(random.between(0, 10_000)).then(() => untilReady(fleet.startHub())),
            ]),
        },
  ),
  onHub(({ fleet, random, lasts }, pod) => ({
    name: `add a replica, and later remove ${pod.host}`,
    async run() {
      pod.isTaken = true;
      await Promise.all([untilReady(fleet.startHub()), lasts()]);
      await fleet.terminate(pod, random.between(0, 1000));
    },
  })),
  onAgents(({ fleet }, member, pods) => ({
    name: `roll out ${member.name}'s agents`,
    async run() {
      for (const pod of pods) {
        await untilAgentReady(fleet.startAgent(member, pod.host));
        // The least that the readiness probe's successes take.
        await wait(5000);
        await fleet.terminate(pod);
      }
    },
  })),
];

export const faults: FaultMaker[] = [
  ...outages,
  ...plannedChanges,
  cutPath('heartbeat'),
  onMember((scene, member) => {
    const host = scene.random.pick([...scene.fleet.endpoints]);
    const dialed = scene.random.pick(Object.values(paths));
    const covers = (route: Route) =>
      member.nodes.includes(route.client) && route.server === host && route.dialed === dialed;
    if (!host) return undefined;
    return {
      name: `drop ${member.name}'s packets to ${dialed} on ${host}`,
      run: () => during(scene, scene.network.block('drop', covers), scene.judge.note(member)),
    };
  }),
  onAgents((scene, member, pods) => {
    const pauseMs = scene.random.pick(pauses);
    return {
      name: `starve ${member.name}'s agents, for up to ${pauseMs} ms at a time`,
      run: () => starve(scene, pods, pauseMs),
    };
  }),
  onAgents((scene, member, pods) => {
    const pod = scene.random.pick(pods);
    if (pods.length < 2) return undefined;
    return {
      name: `kill the agent on ${pod.host}, one of two`,
      async run() {
        pod.kill();
        await scene.lasts();
        await untilAgentReady(scene.fleet.startAgent(member, pod.host));
        // The other must not be killed while this one still dials.
        await wait(5000);
      },
    };
  }),
  onHub(({ fleet, random, lasts }, pod) => ({
    name: `crash ${pod.host}`,
    async run() {
      pod.kill();
      await wait(random.between(100, 3000));
      fleet.endpoints.delete(pod.host);
      if (random.between(0, 1)) await lasts();
      await untilReady(fleet.startHub(pod.host));
    },
  })),
  onHub(({ fleet, network, random, lasts }, pod) => ({
    name: `lose the node of ${pod.host}, whose address stays in the Service`,
    async run() {
      network.block('drop', touches(pod.host));
      pod.kill();
      await Promise.all([
        wait(random.between(5000, 60_000)).then(() => fleet.endpoints.delete(pod.host)),
        lasts().then(() => untilReady(fleet.startHub())),
      ]);
    },
  })),
  onHub((scene, pod) => ({ name: `stall ${pod.host}`, run: () => during(scene, pod.pause()) })),
  onHub((scene, pod) => {
    const pauseMs = scene.random.pick(pauses);
    return {
      name: `starve ${pod.host}, for up to ${pauseMs} ms at a time`,
      run: () => starve(scene, [pod], pauseMs),
    };
  }),
  onHub((scene, pod) => {
    const other = scene.random.pick(scene.fleet.hubs.filter((one) => one !== pod));
    const effect = scene.random.pick(effects);
    if (!other) return undefined;
    return {
      name: `${effect} packets between ${pod.host} and ${other.host}`,
      run: () => during(scene, scene.network.block(effect, joins(pod.host, other.host))),
    };
  }),
  onHub((scene, pod) => ({
    name: `drop packets between ${pod.host} and the control plane`,
    run: () => during(scene, scene.network.block('drop', joins(pod.host, controlPlaneHost))),
  })),
  onHub((scene, pod) => ({
    name: `isolate ${pod.host} from all but the user`,
    run: () =>
      during(
        scene,
        scene.network.block('drop', (route) => touches(pod.host)(route) && route.client !== 'user'),
      ),
  })),
  onHub((scene) => {
    const effect = scene.random.pick(effects);
    return {
      name: `${effect} requests to the control plane`,
      run: () => during(scene, scene.network.block(effect, touches(controlPlaneHost))),
    };
  }),
];
