import * as z from 'zod';
import { FedError } from '../fed-error.ts';

/** Its shape can never change, as it is read before a version is agreed. */
export const protocolRangeSchema = z.object({ min: z.int(), max: z.int() });
export type ProtocolRange = z.infer<typeof protocolRangeSchema>;

/** Only an upgrade mends a mismatch, so an agent waits at least this long before it asks again. */
export const mismatchRetryMs = 60_000;

/** The highest version that both speak. */
export function agreeProtocol(hub: ProtocolRange, agent: ProtocolRange): number {
  const version = Math.min(hub.max, agent.max);
  if (version >= Math.max(hub.min, agent.min)) return version;
  const step = agent.max < hub.min ? 'agent with kubectl fed join' : 'hub with kubectl fed init';
  throw new FedError(
    'VersionMismatch',
    `the hub speaks tunnel protocol ${describe(hub)} and the agent ${describe(agent)}; upgrade the ${step} --image`,
  );
}

function describe({ min, max }: ProtocolRange): string {
  return min === max ? `${min}` : `${min} to ${max}`;
}
