import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import { type Runtime, type Scope, sleep } from '../../../shared/base/runtime.ts';
import type { Peers } from './peers.ts';
import { longestDrainMs, renewEveryMs } from './replica.ts';

/** Users' requests get this long to finish. Some never do, such as `logs -f`. */
const finishMs = 20_000;
/** Load balancers need this long to stop sending. */
const shortestDrainMs = 1500;
/** The conditions that a drain waits for have no common event, and are cheap to check. */
const pollMs = 50;
/** A failed save is repeated, but not for long, since a store that stays away must not hold up every stop. */
const [saveAttempts, saveRetryMs] = [5, 500];
/** The last replica needs the rest of its time to withdraw the stored statuses. */
const lastSaveMs = 15_000;

interface Parts {
  api: Server;
  peers: Peers;
  /** `needed` counts the tunnels here whose agents have no working one elsewhere yet. */
  links: { readonly needed: number; sendAway(): void };
  /** `save` writes the last-known data that is only in memory, and resolves with whether that worked. */
  cache: { save(): Promise<boolean> };
  /** `isMirrored` says whether other replicas have every file that would be lost with this one. */
  files: { isMirrored(): boolean };
  /** Ends the watches that can be resumed on another replica. */
  watches: Scope;
  /** Closes the agents' port to new connections. */
  accepting: Scope;
}

/**
 * Returns a function that stops the hub without failing a query. It serves as usual for `delayMs`, while load balancers
 * still send new connections here, then hands over, and then waits for open requests.
 */
export function prepareDrain(
  { api, peers, links, cache, files, watches, accepting }: Parts,
  { clock, log, signal }: Runtime,
): (delayMs?: number) => Promise<void> {
  const open = new Set<ServerResponse>();
  let isDraining = false;
  api.prependListener('request', (_: IncomingMessage, response: ServerResponse) => {
    open.add(response);
    response.once('close', () => open.delete(response));
    // The control plane then takes its next request to another replica.
    if (isDraining) response.shouldKeepAlive = false;
  });

  return async (delayMs = 0) => {
    log.info('the hub is stopping');
    isDraining = true;
    if (delayMs > 0) await sleep(clock, delayMs, signal);
    const { membership } = peers;
    const hasSuccessor = (): boolean => membership.others.some(({ draining }) => !draining);
    const startedAt = clock.now();
    const until = async (ms: number, holds: () => boolean): Promise<void> => {
      while (!holds() && clock.now() - startedAt < ms) await sleep(clock, pollMs);
    };
    membership.drain();
    accepting.abort();
    const isAnnounced = (): boolean =>
      membership.replicas.some((replica) => membership.isSelf(replica) && replica.draining);
    await until(renewEveryMs, isAnnounced);
    if (hasSuccessor()) {
      links.sendAway();
      // A cluster that is still ours goes on changing, so the save waits until the share has been given up.
      const isSaved = startSaving(until(longestDrainMs, () => isAnnounced() || !membership.holdsLease));
      await sleep(clock, shortestDrainMs);
      api.close();
      watches.abort();
      const isServed = (): boolean => open.size + peers.serving === 0 || clock.now() - startedAt >= finishMs;
      const isHandedOver = (): boolean => isSaved() && files.isMirrored() && links.needed === 0 && isServed();
      await until(longestDrainMs, () => !hasSuccessor() || isHandedOver());
      if (!files.isMirrored()) log.warn('some of the stored files may be on no other replica');
    }
    // The last replica saves too, for the one that starts on its directory or its bucket.
    const lastSaveEndMs = Math.min(clock.now() - startedAt + lastSaveMs, longestDrainMs);
    if (!hasSuccessor()) await until(lastSaveEndMs, startSaving());
  };

  /** Returns a function that says whether the saving is over, however it went. */
  function startSaving(after?: Promise<void>): () => boolean {
    let isOver = false;
    const save = async (): Promise<void> => {
      await after;
      for (let attempt = 1; !(await cache.save()); attempt++) {
        if (attempt === saveAttempts) return log.warn('the latest last-known data could not be saved');
        await sleep(clock, saveRetryMs, signal);
      }
    };
    void save().finally(() => (isOver = true));
    return () => isOver;
  }
}
