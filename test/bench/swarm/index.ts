/** The benchmarks of a hub under a swarm of simulated members. Scenarios of one size share a swarm. */
import type { SwarmOptions } from '../../harness/start-swarm.ts';
import { type Figure, reportRuns, seconds } from '../measure.ts';
import { type Scenario, scenarios } from './scenarios.ts';
import { Stage } from './stage.ts';

export type ScenarioName = keyof typeof scenarios;
export const scenarioNames = Object.keys(scenarios) as ScenarioName[];

export interface RunOptions {
  runs: number;
  /** These three replace what the plan and the scenarios say. */
  clusters?: number;
  agentsEach?: number;
  ms?: number;
}

interface Plan extends Partial<SwarmOptions> {
  clusters: number;
  names: ScenarioName[];
}

const plans: Plan[] = [
  { clusters: 100, names: ['killing', 'starved-hub', 'starved-agents', 'adding'] },
  { clusters: 400, names: ['rolling', 'eviction'] },
  { clusters: 1000, names: ['rolling', 'eviction', 'restarting'] },
  { clusters: 1000, names: ['incident'], podsEach: 20 },
  { clusters: 2000, names: ['resting'] },
  { clusters: 5000, names: ['scale'], podsEach: 20, intervalMs: 15_000 },
];

/** Runs the chosen scenarios at their own sizes, or on one swarm if a size is given. */
export async function benchSwarm(chosen: ScenarioName[], options: RunOptions) {
  const due = plans
    .map((plan) => ({ ...plan, names: plan.names.filter((name) => chosen.includes(name)) }))
    .filter(({ names }) => names.length > 0);
  const { clusters } = options;
  const all = clusters && due[0] ? [{ ...due[0], clusters, names: chosen }] : due;
  for (const plan of all) await runPlan(plan, options);
}

async function runPlan({ names, ...size }: Plan, { runs, agentsEach, ms }: RunOptions): Promise<void> {
  const startedAt = performance.now();
  const elapsed = () => seconds(performance.now() - startedAt);
  const stage = await Stage.start({ podsEach: 100, agentsEach, ...size }, scenarios[names[0]!].replicas);
  try {
    console.error(`(${size.clusters} clusters are enrolled after ${elapsed()})`);
    for (const name of names) {
      const scenario: Scenario = scenarios[name];
      const title = `${name}, ${size.clusters} simulated clusters`;
      const figures: Figure[][] = [];
      try {
        for (let run = 1; run <= runs; run++) {
          await stage.settleWith(scenario.replicas);
          console.error(`(${title}: run ${run} starts after ${elapsed()})`);
          figures.push(await scenario.run(stage, ms));
        }
      } finally {
        reportRuns(title, figures);
      }
    }
  } catch (error) {
    // The other sizes are still worth their time.
    console.error(error, ...stage.replicas.map((replica) => `\n${replica.name}:\n${replica.tail(10)}`));
    process.exitCode = 1;
  } finally {
    await stage.fleet.stop();
  }
}
