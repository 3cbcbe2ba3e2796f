/** One run: a new fleet, then storms of overlapping faults and planned changes, each followed by a check that it settles. */
import { type FaultMaker, faults, outages, plannedChanges } from './faults.ts';
import { Fleet, until, wait } from './fleet.ts';
import { Judge, recoveryMs } from './judge.ts';
import { enterWorld, type World } from './platform.ts';
import { createRandom } from './random.ts';
import { Process } from './scheduler.ts';

/** The number of nodes in each member. */
const agents = [1, 1, 2];
const replicaCounts = [1, 2, 2, 2, 3, 3];
/** Faults end before, around and well after the product's own deadlines. */
const longestDurationsMs = [3000, 10_000, 20_000, 40_000];
/** In some storms the faults pile up, and in others they mostly follow each other. */
const longestGapsMs = [1000, 3000, 6000];
/** A run takes about five simulated minutes. */
const longestRunMs = 30 * 60_000;

export interface TraceLine {
  at: number;
  who: string;
  text: string;
}

export async function runSeed(seed: number, faultCount: number) {
  const trace: TraceLine[] = [];
  const world = enterWorld(seed, (who, text) => trace.push({ at: world.scheduler.now, who, text }));
  const { scheduler, network } = world;
  const random = createRandom(seed, 'faults');
  let violation: string | undefined;
  let injected = 0;
  const fail = (message: string) => void (violation ??= message);
  const fleet = new Fleet(world, agents, fail);
  const judge = new Judge(world, fleet, fail);
  const forAWhile = () => wait(random.between(500, random.pick(longestDurationsMs)));

  /** Resolves once the fault has healed. */
  async function inject(makers: FaultMaker[], lasts = forAWhile) {
    let fault;
    while (!fault) fault = random.pick(makers)({ fleet, network, judge, random, lasts });
    injected++;
    world.trace('FAULT', fault.name);
    await fault.run();
    world.trace('ENDED', fault.name);
  }

  async function storm() {
    const healed: Promise<void>[] = [];
    const longestGapMs = random.pick(longestGapsMs);
    for (let left = Math.min(random.between(1, 24), faultCount - injected); left > 0; left--) {
      // The fault is likely to strike in the middle of this read.
      judge.ask(random, 'read');
      await wait(random.between(0, 300));
      healed.push(inject(faults));
      await wait(random.between(0, longestGapMs));
    }
    // An outage that outlasts the storm must be named, whatever the hub has been through.
    let isNamed = false;
    const hasOutage = injected < faultCount && random.between(0, 1) === 0;
    const outage = hasOutage ? inject(outages, () => until(() => isNamed)) : undefined;
    await Promise.all(healed);
    if (outage) await judge.settle();
    isNamed = true;
    await outage;
    await judge.settle();
  }

  async function plannedChange() {
    await wait(recoveryMs);
    judge.isPlanned = true;
    await inject(plannedChanges);
    await wait(recoveryMs);
    judge.isPlanned = false;
    await judge.settle();
  }

  async function play() {
    for (let left = random.pick(replicaCounts); left > 0; left--) fleet.startHub();
    for (const member of fleet.members) for (const node of member.nodes) fleet.startAgent(member, node);
    void judge.observe(createRandom(seed, 'judge'));
    await judge.settle();
    while (injected < faultCount) await (random.between(0, 3) === 0 ? plannedChange() : storm());
  }

  await playIn(world, play, { longestRunMs, fail, hasFailed: () => violation !== undefined });
  for (const pod of fleet.pods) pod.kill();
  return { seed, violation, trace, faults: injected, simulatedMs: scheduler.now, ...judge.counts };
}

/** Runs `play` as the user, until it ends or the run fails. */
export async function playIn(
  { scheduler }: World,
  play: () => Promise<void>,
  {
    longestRunMs,
    fail,
    hasFailed,
  }: { longestRunMs: number; fail: (message: string) => void; hasFailed: () => boolean },
) {
  let isOver = false;
  const onError = (error: Error) => fail(`${scheduler.current?.host} threw: ${error.stack}`);
  const user = new Process('user', scheduler);
  user.input(() => void play().then(() => (isOver = true)));
  scheduler.after(longestRunMs, user, () =>
    fail('a fault has never ended, perhaps as a pod never got ready'),
  );
  process.on('uncaughtException', onError);
  await scheduler.runUntil(() => isOver || hasFailed()).catch(onError);
  process.off('uncaughtException', onError);
}
