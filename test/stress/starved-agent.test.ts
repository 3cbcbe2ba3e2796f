import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../harness/start-fleet.ts';

const starvedMs = 60_000;
/** Each pause outlasts some of the agent's timeouts, and the longest outlasts all of them and the hub's. */
const pausesMs = { throttled: [950], paused: [3500], worsening: [1500, 4000, 7000, 9000] };
const runMs = 50;

/** On a busy machine a process may spend its whole turn waiting for a core, so the turn lasts until it has had one. */
async function letRun(pid: number): Promise<void> {
  const cpuMs = () => parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8')) / 1e6;
  const isRunnable = () => readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') R ');
  const before = cpuMs();
  await sleep(runMs);
  while (isRunnable() && cpuMs() - before < runMs) await sleep(5);
}

test('agents that are starved of CPU for a minute get no cluster blamed, and a fault after that is named', async () => {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: Object.keys(pausesMs).map((name) => ({ name, controllers: false })),
  });
  onTestFinished(() => fleet.stop());
  const logFrom = fleet.hub.logs().length;

  await Promise.all(
    Object.entries(pausesMs).map(async ([name, pauses]) => {
      const { agent } = fleet.member(name);
      for (let round = 0, endAt = Date.now() + starvedMs; Date.now() < endAt; round++) {
        agent.signal('SIGSTOP');
        await sleep(pauses[Math.min(round, pauses.length - 1)]);
        agent.signal('SIGCONT');
        await letRun(agent.pid!);
      }
      await fleet.waitForState(name, 'Ready');
    }),
  );
  const lines = fleet.hub.logs().slice(logFrom).split('\n');
  expect(lines.filter((line) => /"state":"(APIServerDown|TunnelDown|Degraded|Offline)"/.test(line))).toEqual(
    [],
  );

  fleet.member('throttled').relays.api.refuse();
  await fleet.waitForState('throttled', 'APIServerDown');
}, 170_000);
