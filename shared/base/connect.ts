/**
 * Happy Eyeballs (RFC 8305). Node.js tries a name's addresses in turn, and abandons each but the last after 250 ms, so
 * on a far link it gives up the one that works for a dead one. Here a late attempt is joined by the next, and goes on.
 */
import dns from 'node:dns';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { promisify } from 'node:util';
import { FedError } from './errors.ts';
import { hedge, type HedgedAttempt } from './hedge.ts';
import { abortable, Scope, systemClock } from './runtime.ts';

/** How long an address is tried alone. This is the RFC's value. */
const headStartMs = 250;

/** These say only that this machine has no route for an address's family, so any other failure is more telling. */
const noRouteCodes = ['ENETUNREACH', 'EADDRNOTAVAIL', 'EAFNOSUPPORT'];

/**
 * Resolves with the first socket of `open` to complete its TCP handshake, and destroys the others. It rejects with the
 * system's error. The signal has no hold on the socket that it returns.
 */
export async function connectFirst<S extends Socket>(
  host: string,
  signal: AbortSignal,
  open: (address: string) => S,
): Promise<S> {
  const addresses = isIP(host) ? [host] : await abortable(addressesOf(host), signal);
  signal.throwIfAborted();
  const untried = addresses.values();
  const failures: NodeJS.ErrnoException[] = [];
  async function attempt({ signal: wanted }: HedgedAttempt): Promise<S> {
    // The listener covers the moments in which neither this function nor its caller has one.
    const socket = open(untried.next().value ?? host).on('error', () => {});
    await abortable(once(socket, 'connect'), wanted).catch((error: Error) => {
      socket.destroy(error);
      throw error;
    });
    return socket;
  }
  using race = new Scope(signal);
  return await hedge(attempt, {
    clock: systemClock,
    signal: race.signal,
    mayStart: (started) => started < addresses.length,
    aloneMs: () => headStartMs,
    onFailure(error) {
      failures.push(error.cause instanceof Error ? error.cause : error);
      return 'retry';
    },
  }).catch(() => {
    if (signal.aborted) throw FedError.from(signal.reason, 'Cancelled');
    throw failures.find(({ code = '' }) => !noRouteCodes.includes(code)) ?? failures[0];
  });
}

/** Keeps the resolver's order within each family, and lets the families take turns. */
async function addressesOf(host: string): Promise<string[]> {
  const found = await promisify(dns.lookup)(host, { all: true, hints: dns.ADDRCONFIG });
  const turnOf = (entry: dns.LookupAddress): number =>
    found.filter(({ family }) => family === entry.family).indexOf(entry);
  return [...new Set(found.toSorted((a, b) => turnOf(a) - turnOf(b)).map(({ address }) => address))];
}
