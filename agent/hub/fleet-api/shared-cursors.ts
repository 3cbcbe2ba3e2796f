import { hasCode } from '../../../shared/base/errors.ts';
import { firstRecord, type Peers } from '../peers/peers.ts';
import type { Cursors } from './cursors.ts';
import type { FleetCall, Subject } from './fleet-call.ts';
import { Holdings, type Step, unsure } from './holdings.ts';

/** Resumes from a cursor of any replica, as a client's watch may land on another than its list did. */
export function shareCursors(cursors: Cursors, peers: Peers): FleetCall['resume'] {
  peers.provide('cursor', async function* ({ input }) {
    const { subject, cursor } = input as { subject: Subject; cursor: string };
    yield { type: 'holdings', steps: [...cursors.resume(subject, cursor).steps()] };
  });
  return async (subject, cursor, signal) => {
    try {
      return cursors.resume(subject, cursor);
    } catch (error) {
      if (!hasCode(error, 'Expired')) throw error;
      const call = { service: 'cursor', input: { subject, cursor } };
      const heard = peers.links.filter(({ unheardSince }) => unheardSince === undefined);
      const { steps } = await Promise.any(
        heard.map((link) => firstRecord<{ steps: Step[] }>(link.call(call, signal))),
      ).catch(() => {
        throw error;
      });
      // JSON has dropped the symbol.
      for (const step of steps) if ('position' in step) step.position.at ??= unsure;
      return new Holdings(steps);
    }
  };
}
