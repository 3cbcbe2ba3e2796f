/**
 * One run of the model of history: a member is written to while storms of faults strike it, the hub and its files. The
 * hub is asked about the past all along, and must be right or say that it cannot know. After each storm it must know
 * every calm period.
 */
import { hub } from '../../../shared/api/names.ts';
import { Fleet, wait } from '../fleet.ts';
import { enterWorld } from '../platform.ts';
import { createRandom } from '../random.ts';
import { playIn, type TraceLine } from '../run-seed.ts';
import { Asker } from './asker.ts';
import { darkRestart, type Fault, faults, type Scene } from './faults.ts';
import { type Effects, Ledger, recoveryMs } from './ledger.ts';
import { findWrongChange, findWrongRows } from './oracle.ts';
import { saveEveryMs } from './scale.ts';
import { Writer } from './writer.ts';

const storms = 4;
/** Faults end before, around and well after the product's own deadlines. */
const longestDurationsMs = [3000, 12_000, 30_000, 70_000];
const longestPausesMs = [300, 3000, 3000, 40_000];
const longestRunMs = 60 * 60_000;
/** A save is followed by a copy to the other replica. */
const savedMs = saveEveryMs + 15_000;

export async function runHistorySeed(seed: number) {
  const trace: TraceLine[] = [];
  const world = enterWorld(seed, (who, text) => trace.push({ at: world.scheduler.now, who, text }));
  const now = () => world.scheduler.now;
  const [random, asking, writing] = ['faults', 'questions', 'writes'].map((name) => createRandom(seed, name));
  const counts = { faults: 0, seen: 0, stale: 0, missing: 0, changes: 0, calmMoments: 0, calmSeconds: 0 };
  let violation: string | undefined;
  const fail = (message: string) => void (violation ??= message);

  const [replicas, isShared] = [random.pick([1, 2, 2, 2, 3]), random.between(0, 2) === 0];
  const historyMs = random.pick([6 * 60_000, 86_400_000, 86_400_000]);
  const fleet = new Fleet(world, [1], fail);
  const data = { history: `${historyMs / 1000}s`, ...(isShared && { store: 's3://bucket/fed' }) };
  fleet.controlPlane.put('configmaps', { metadata: { name: hub.name, namespace: hub.namespace }, data });
  world.trace('FAULT', `none yet, with ${replicas} replicas and ${JSON.stringify(data)}`);
  const [member] = fleet.members;
  const ledger = new Ledger();
  const writer = new Writer(member.api, ledger, writing, now);
  const asker = new Asker();
  const anyHost = () => asking.pick([...fleet.endpoints]);
  const isRetained = (ms: number) => ms > now() - historyMs + 1000;

  async function checkRows(atMs: number | undefined, isStrict: boolean) {
    const [host, askedAt] = [anyHost(), now()];
    const answer = await asker.rows(host, atMs);
    const { verdict, why } = answer;
    counts[verdict]++;
    const blame = (flaw: string) =>
      fail(`${host} is ${verdict} at ${atMs ?? 'present'} (${why}), but ${flaw}`);
    const flaw = findWrongRows(ledger, answer);
    if (flaw) blame(flaw);
    if (atMs === undefined) return verdict;
    if (verdict !== 'missing' && ledger.timesOf(atMs)[1] < askedAt - historyMs - 20_000)
      blame('it has expired');
    if (!isStrict || !isRetained(atMs)) return verdict;
    if (verdict === 'missing' && ledger.isKept(atMs)) blame('the hub had rows by then');
    if (!ledger.isCalm(atMs, atMs)) return verdict;
    counts.calmMoments++;
    if (verdict !== 'seen') blame('that moment was calm');
    return verdict;
  }

  async function checkChanges(isStrict: boolean) {
    const host = anyHost();
    const fromMs = Math.max(0, now() - asking.between(0, asking.pick([60_000, 300_000, now()])));
    const answer = await asker.changes(host, fromMs, asking.pick([now(), asking.between(fromMs, now())]));
    counts.changes += answer.changes.length;
    const blame = (flaw: string) =>
      fail(`in the changes of ${host} from ${fromMs} to ${answer.toMs}, ${flaw}`);
    const flaw = findWrongChange(ledger, answer);
    if (flaw) blame(`${flaw}; its gaps are ${JSON.stringify(answer.gaps)}`);
    if (!isStrict) return;
    for (let ms = fromMs + 1; ms < answer.toMs; ms += 1000) {
      if (!isRetained(ms) || !ledger.isCalm(ms, ms)) continue;
      counts.calmSeconds++;
      const gap = answer.gaps.find((one) => one.fromMs < ms && ms < one.toMs);
      if (gap) return blame(`${JSON.stringify(gap)} holds the calm moment ${ms}`);
    }
  }

  /** Moments near a fault or a write are the hardest. */
  function anyMoment() {
    const edges = ledger.troubles.flatMap(({ fromMs, toMs }) => [fromMs, toMs]).filter(Number.isFinite);
    const choices = [
      asking.between(0, now()),
      now() - asking.between(0, 60_000),
      asking.pick(edges) + asking.between(-20_000, 20_000),
      asking.pick(ledger.transitions).atMs + asking.between(-300, 300),
    ];
    return Math.min(Math.max(asking.pick(choices), 0), now());
  }

  async function keepAsking() {
    for (;;) {
      await wait(asking.between(500, 8000));
      if (fleet.endpoints.size === 0) continue;
      const kind = asking.between(0, 5);
      const check = kind < 2 ? checkChanges(false) : checkRows(kind === 2 ? undefined : anyMoment(), false);
      // A replica that has just been killed cannot answer.
      check.catch(() => {});
    }
  }

  async function keepWriting() {
    for (;;) {
      const longestPauseMs = writing.pick(longestPausesMs);
      for (let left = writing.between(1, longestPauseMs > 3000 ? 2 : 20); left > 0; left--) {
        await wait(writing.between(0, longestPauseMs));
        writer.write();
      }
    }
  }

  async function suffer(name: string, effects: Effects, run: () => Promise<unknown>) {
    const trouble = { ...effects, fromMs: now(), toMs: Infinity };
    ledger.troubles.push(trouble);
    world.trace('FAULT', name);
    await run();
    trouble.toMs = now();
    world.trace('ENDED', name);
  }

  const scene: Scene = {
    world,
    fleet,
    writer,
    random,
    isShared,
    savedMs,
    lasts: () => wait(random.between(500, random.pick(longestDurationsMs))),
    async expectRows() {
      const verdict = await checkRows(undefined, true);
      if (verdict === 'missing' && ledger.isKept(now()))
        fail('a restart has lost the rows of a dark cluster');
    },
  };

  async function storm() {
    const makers = random.between(0, 5) === 0 ? [darkRestart] : faults;
    const struck: Fault[] = [];
    const healed: Promise<void>[] = [];
    for (let tries = random.between(1, 5); tries > 0; tries--) {
      const fault = fleet.hubs.length > 0 && random.pick(makers)(scene);
      if (!fault || struck.some(({ target }) => target === fault.target)) continue;
      struck.push(fault);
      counts.faults++;
      // Files cannot be handed over while a disk fails.
      const isRisky = ['hub', 'files'].every((target) => struck.some((one) => one.target === target));
      healed.push(suffer(fault.name, { ...fault, ...(isRisky && { forgetsMs: Infinity }) }, fault.run));
      await wait(random.between(0, 10_000));
    }
    await Promise.all(healed);
  }

  async function play() {
    void keepWriting();
    await suffer('the start', { forgetsMs: Infinity }, async () => {
      for (let left = replicas; left > 0; left--) fleet.startHub();
      fleet.startAgent(member, member.nodes[0]);
      void keepAsking();
    });
    for (let round = 0; round <= storms; round++) {
      if (round > 0) await storm();
      await wait(recoveryMs + random.between(10_000, 3 * savedMs));
      for (let left = 16; left > 0; left--) await checkRows(anyMoment(), true);
      for (let left = 3; left > 0; left--) await checkChanges(true);
    }
  }

  await playIn(world, play, { longestRunMs, fail, hasFailed: () => violation !== undefined });
  for (const pod of fleet.pods) pod.kill();
  return { seed, violation, trace, simulatedMs: now(), ...counts };
}
