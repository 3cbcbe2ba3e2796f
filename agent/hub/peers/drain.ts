import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { type Runtime, type Scope, sleep } from '../../../shared/base/runtime.ts';
import type { Peers } from './peers.ts';
import { longestDrainMs, renewEveryMs } from './replica.ts';

/** Users' requests get this long to finish. Some never do, such as `logs -f`. */
const finishMs = 20_000;
/** Load balancers need this long to stop sending. */
const shortestDrainMs = 1500;
/** The conditions that a drain waits for have no common event, and are cheap to check. */
const pollMs = 50;
/** A failed copy is retried soon, since the rows of a cluster that is down would be lost with this process. */
const copyBackoff: Backoff = { initialMs: 500, maxMs: 500 };

interface Parts {
  api: Server;
  peers: Peers;
  /** `needed` counts the tunnels here whose agents have no working one elsewhere yet. */
  links: { readonly needed: number; sendAway(): void };
  /** Copies last-known data to its next holders, and resolves with whether all of it is there. */
  cacheMirror: { flush(): Promise<boolean> };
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
  { api, peers, links, cacheMirror, watches, accepting }: Parts,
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
    if (!hasSuccessor()) return;
    links.sendAway();
    let isCopied = false;
    const handOver = async (): Promise<void> => {
      // Before the announcement the share is still ours, so there would seem to be nothing to copy.
      await until(longestDrainMs, () => isAnnounced() || !membership.holdsLease);
      while (!signal.aborted && !(isCopied = await cacheMirror.flush()))
        await sleep(clock, backoffMs(copyBackoff, 0), signal);
    };
    void handOver();
    await sleep(clock, shortestDrainMs);
    api.close();
    watches.abort();
    const isServed = (): boolean => open.size + peers.serving === 0 || clock.now() - startedAt >= finishMs;
    await until(longestDrainMs, () => !hasSuccessor() || (isCopied && links.needed === 0 && isServed()));
  };
}
