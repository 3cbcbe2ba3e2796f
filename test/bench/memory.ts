import { startFleet } from '../harness/start-fleet.ts';
import { serveSyntheticPods, syntheticPod } from '../harness/synthetic-pods.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, residentBytes } from './measure.ts';

const limitBytes = 1500;

/** What remembered pods add to a new hub's resident memory, garbage included. The member's pods are simulated. */
export async function benchMemory(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'big', controllers: false, intercept: true }],
  });
  async function residentWith(count: number): Promise<number> {
    fleet.member('big').interceptor.handler = ({ url, response, forward }) =>
      url.pathname.endsWith('/pods') ? serveSyntheticPods(url, response, count) : forward();
    // The simulated pods change without events, so a watch that resumes would never see them.
    await fleet.hub.restartEmpty();
    const last = ['get', 'pod', syntheticPod(count - 1).metadata.name, '-n', 'shop', '--cached'];
    await waitFor(() => fleet.fed(last), {
      until: ({ code }) => code === 0,
      timeoutMs: 300_000,
      intervalMs: 2000,
    });
    return residentBytes(fleet.hub.pid!);
  }
  try {
    const baseline = await residentWith(1);
    const podBytes = JSON.stringify(syntheticPod(0)).length;
    for (const count of [100_000, 200_000]) {
      const each = ((await residentWith(count)) - baseline) / count;
      report(
        `hub memory for each of ${count} remembered pods`,
        `${Math.round(each)} B`,
        `${(each / podBytes).toFixed(2)} of a pod's ${podBytes} B; limit ${limitBytes} B`,
        each <= limitBytes,
      );
    }
  } finally {
    await fleet.stop();
  }
}
