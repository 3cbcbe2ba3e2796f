import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import { type Backoff, backoffMs, retryForever } from '../../../shared/base/retry.ts';
import { type Runtime, type Scope, sleep } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Peers } from './peers.ts';
import { listReplicas, longestDrainMs, renewEveryMs, steadyMs } from './replica.ts';

/** Users' requests get this long to finish. Some never do, such as `logs -f`. */
const finishMs = 20_000;
/** Load balancers need this long to stop sending, and agents to dial again. */
const shortestDrainMs = 1500;
/** The conditions that a drain waits for have no common event, and are cheap to check. */
const pollMs = 50;
/** A failed copy is retried soon, since the rows of a cluster that is down would be lost with this process. */
const copyBackoff: Backoff = { initialMs: 500, maxMs: 500 };
/** Each check by a starting replica costs one list of the Leases. */
const leasePollMs = 250;

interface Parts {
  servers: Record<'api' | 'agents', Server>;
  peers: Peers;
  router: { readonly relayed: number; drawRerouteMs(): number };
  /** Copies last-known data to its next holders, and resolves with whether all of it is there. */
  cacheMirror: { flush(): Promise<boolean> };
  /** Ends the watches that can be resumed on another replica. */
  watches: Scope;
  /** Closes the agents' port to new connections. */
  accepting: Scope;
}

/** Returns a function that stops the hub without failing a query: it hands over, then waits for open requests. */
export function prepareDrain(
  { servers, peers, router, cacheMirror, watches, accepting }: Parts,
  { clock, log, signal }: Runtime,
): () => Promise<void> {
  const open = new Set<ServerResponse>();
  let isDraining = false;
  servers.api.prependListener('request', (_: IncomingMessage, response: ServerResponse) => {
    open.add(response);
    response.once('close', () => open.delete(response));
    // The control plane then takes its next request to another replica.
    if (isDraining) response.shouldKeepAlive = false;
  });

  return async () => {
    const { membership } = peers;
    const hasSuccessor = (): boolean => membership.others.some(({ draining }) => !draining);
    const startedAt = clock.now();
    const until = async (ms: number, holds: () => boolean): Promise<void> => {
      while (!holds() && clock.now() - startedAt < ms) await sleep(clock, pollMs);
    };
    log.info('the hub is stopping');
    isDraining = true;
    membership.drain();
    accepting.abort();
    // Heartbeats leave a few at a time, as each costs another replica a handshake.
    servers.agents.prependListener('request', (_: IncomingMessage, response: ServerResponse) => {
      if (clock.now() - startedAt >= router.drawRerouteMs()) response.shouldKeepAlive = false;
    });
    const isAnnounced = (): boolean =>
      membership.replicas.some((replica) => membership.isSelf(replica) && replica.draining);
    await until(renewEveryMs, isAnnounced);
    if (!hasSuccessor()) return;
    let isCopied = false;
    const handOver = async (): Promise<void> => {
      // Before the announcement the share is still ours, so there would seem to be nothing to copy.
      await until(longestDrainMs, () => isAnnounced() || !membership.holdsLease);
      while (!signal.aborted && !(isCopied = await cacheMirror.flush()))
        await sleep(clock, backoffMs(copyBackoff, 0), signal);
    };
    void handOver();
    await sleep(clock, shortestDrainMs);
    servers.api.close();
    watches.abort();
    const isServed = (): boolean => open.size + peers.serving === 0 || clock.now() - startedAt >= finishMs;
    await until(longestDrainMs, () => !hasSuccessor() || (isCopied && router.relayed === 0 && isServed()));
  };
}

/**
 * Holds back a replica that starts while one hands its share to the others. A Deployment starts its next pod as soon as
 * it has told an old one to stop, and two moves at once swamp the replicas that stay.
 */
export async function awaitDrains(name: string, api: ApiClient, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  async function isHandoverUnderWay(): Promise<boolean> {
    const running = (await listReplicas(api, signal)).filter(
      ({ replica, renewedAtMs }) => replica.name !== name && Date.now() - renewedAtMs < steadyMs,
    );
    const staying = running.filter(({ replica }) => !replica.draining);
    // If fewer than two stay, this one is needed at once, to hold the second copy of the last-known data.
    return staying.length >= 2 && staying.length < running.length;
  }
  const mustWait = (): Promise<boolean> => retryForever(runtime, 'reading the Leases', isHandoverUnderWay);

  const giveUpAt = clock.now() + longestDrainMs;
  if (!(await mustWait())) return;
  log.info('waiting for a replica that is stopping');
  do await sleep(clock, leasePollMs, signal);
  while (clock.now() < giveUpAt && (await mustWait()));
}
