import { outputOf } from '../harness/sandbox.ts';
import { type Door, doors, residentLimits, type Shape, startCrowd } from '../harness/start-crowd.ts';
import { report, takePeakBytes } from './measure.ts';

const stalls: [Door, Shape][] = [
  ['get --cached', 'large-random'],
  ["a cluster's context", 'large-random'],
  ['watch', 'small-random'],
  ['the fleet context', 'large-random'],
  ['a Table', 'large-repetitive'],
  ["a watch's first objects", 'large-random'],
];

/** The peak resident memory of a hub and an agent whose readers stall, or all read at once. */
export async function benchCrowding(): Promise<void> {
  const { fleet, member, stall, get, readThroughReplica } = await startCrowd();
  const smallQuery = async () => outputOf(await fleet.fed(['get', 'namespaces']), 'a small query');
  function reportPeaks(what: string): void {
    const hub = Math.max(...fleet.hub.replicas.map(({ pid }) => takePeakBytes(pid!)));
    const agent = takePeakBytes(member.agent.pid!);
    const megabytes = (bytes: number) => `${Math.round(bytes / 1e6)} MB`;
    report(
      what,
      `hub ${megabytes(hub)}`,
      `agent ${megabytes(agent)}; limits ${megabytes(residentLimits.hub)} and ${megabytes(residentLimits.agent)}`,
      hub < residentLimits.hub && agent < residentLimits.agent,
    );
  }
  async function stallIn(door: Door, shape: Shape, remark = ''): Promise<void> {
    using _ = await stall(50, doors[door](shape), smallQuery);
    reportPeaks(`50 stall: ${door}, ${shape}${remark}`);
  }
  try {
    reportPeaks('remembering one list');
    for (const shape of ['large-random', 'small-random'] as const) {
      for (const { code, stderr, isWhole } of await Promise.all(Array.from({ length: 12 }, () => get(shape))))
        if (code !== 0 || !isWhole) throw new Error(`a get failed: ${stderr}`);
      reportPeaks(`12 gets, ${shape}`);
    }
    for (const [door, shape] of stalls) await stallIn(door, shape);
    await readThroughReplica();
    await stallIn('get', 'large-random', ', 2 hubs');
  } finally {
    await fleet.stop();
  }
}
