import { diagnose, type Fault, faults, startRig } from '../e2e/support/diagnosed-faults.ts';
import { report, seconds } from './measure.ts';

const healthyLimitMs = 3000;
const brokenLimitMs = 15_000;

/** Each fault against the verdict, and the time of the whole command, at the default interval. */
export async function benchDiagnosing(): Promise<void> {
  const rig = await startRig(['a', 'b', 'c', 'd']);
  const { fleet } = rig;

  async function measure(
    name: string,
    { name: what, verdict, inPod }: Omit<Fault, 'inject'>,
    limitMs: number,
  ) {
    const startedAt = performance.now();
    const { verdicts } = await diagnose(fleet, fleet.member(name), inPod);
    const ms = performance.now() - startedAt;
    const found = verdicts[0] ?? 'no fault';
    report(
      `${what}${inPod ? ' (in the pod)' : ''}, limit ${seconds(limitMs)}`,
      seconds(ms),
      `${found} `,
      found === verdict && ms < limitMs,
    );
  }

  try {
    await measure('a', { name: 'healthy', verdict: 'no fault' }, healthyLimitMs);
    const queue = [...faults];
    const lanes = [...fleet.members.values()].map(async (member) => {
      for (let fault; (fault = queue.shift());) {
        const undo = await fault.inject(member, rig);
        await measure(member.name, fault, brokenLimitMs);
        await undo?.();
        await member.heal();
        if (queue.length > 0) await fleet.waitForState(member.name, 'Ready');
      }
    });
    await Promise.all(lanes);
  } finally {
    await fleet.stop();
  }
}
