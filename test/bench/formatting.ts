import { startFleet } from '../harness/start-fleet.ts';
import { countOutput } from './count-output.ts';
import { note, race, seconds } from './measure.ts';

const [podsEach, linesEach] = [500, 50_000];

/** What Go templates and merged logs cost, each beside the plain way to print the same. */
export async function benchFormatting(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['eu-1', 'us-1'].map((name) => ({ name, controllers: false })),
  });
  try {
    await Promise.all(
      [...fleet.members.values()].map(async (member) => {
        await member.createPods({ namespace: 'shop', count: podsEach, status: 'Pending' });
        const pod = await member.runPod({ name: 'web' });
        pod.log().append(Array.from({ length: linesEach }, (_, index) => `GET /cart/${index} 200`));
      }),
    );
    const run =
      (each: number, marker: string, ...args: string[]) =>
      () =>
        countOutput(fleet, ['fed', ...args], { marker, count: each * fleet.members.size });
    const get = ['get', 'pods', '-n', 'shop', '-o'];
    const times = await race(
      {
        jsonpath: run(podsEach, 'web-', ...get, 'jsonpath={range .items[*]}{.metadata.name}{"\\n"}{end}'),
        go: run(podsEach, 'web-', ...get, 'go-template={{range .items}}{{.metadata.name}}{{"\\n"}}{{end}}'),
        logs: run(linesEach, 'GET ', 'logs', 'web'),
        merged: run(linesEach, 'GET ', 'logs', 'web', '--sort-by', 'time'),
      },
      3,
    );
    const beside = (ms: number, baseline: number, what: string) =>
      `${(ms / baseline).toFixed(2)} times the ${seconds(baseline)} of ${what}`;
    note(
      `-o go-template, 2 clusters of ${podsEach} pods`,
      seconds(times.go),
      beside(times.go, times.jsonpath, '-o jsonpath'),
    );
    note(
      `logs --sort-by time, 2 logs of ${linesEach} lines`,
      seconds(times.merged),
      beside(times.merged, times.logs, 'logs'),
    );
  } finally {
    await fleet.stop();
  }
}
