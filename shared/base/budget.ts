/**
 * Divides a fixed number of bytes among the lists that a process has in flight.
 *
 * - The holds never add up to more than the capacity.
 * - An account may hold twice what it leaves free. One account thus gets two thirds at most, the next gets two
 *   thirds of the rest, and some room is always left. Small holds may go a little further, so an account's small
 *   queries pass its large ones.
 * - While an account that holds nothing waits, the others cannot grow beyond what it needs.
 * - Nobody waits while holding bytes, so holders cannot deadlock, even across processes. Work that cannot grow
 *   gives everything back, queues for more, and starts again.
 *
 * It counts what its callers estimate, and does not measure the heap.
 */
import { getHeapStatistics } from 'node:v8';
import { FedError } from './errors.ts';
import { type Clock, Scope, sleep, systemClock, whenQuiet } from './runtime.ts';

/** This is enough for a page of a table. */
const smallHoldBytes = 4 << 20;
/** How many bytes an account may hold for each byte that stays free. */
const heldPerFree = { large: 2, small: 3 };
/** The largest hold is a little under an account's two thirds, so that it does not need an idle process. */
const maxHoldShare = 0.6;
/** Work that starts again asks for a third of the largest hold, so that it seldom has to start a third time. */
const retriesAtOnce = 3;
/** The longest wait in a queue that keeps moving. */
export const maxQueueMs = 60_000;

type Size = keyof typeof heldPerFree;

interface Waiter {
  needed: number;
  wanted: number;
  grant(bytes: number): void;
}

interface Account {
  name: string;
  held: number;
  /** When its queue last moved. Small holds that come and go do not move the large ones' queue. */
  movedAt: number;
  queues: Record<Size, Set<Waiter>>;
}

/** The part of the budget that one piece of work has. Disposing of it gives everything back. */
export interface Hold extends Disposable {
  readonly bytes: number;
  readonly maxBytes: number;
  /** Succeeds only if there is room now. Here and in `queue`, sizes are capped at `maxBytes`. */
  tryGrow(bytes: number): boolean;
  /** `bytes` is the most that the hold keeps. */
  shrink(bytes: number): void;
  /**
   * Gives everything back, and waits its turn for at least `needed` bytes. Fails with `Throttled` once the queue
   * has stood still for `timeoutMs`.
   */
  queue(needed: number, timeoutMs: number): Promise<void>;
}

export class ByteBudget {
  readonly capacity: number;
  used = 0;
  readonly #maxHoldBytes: number;
  readonly #retryBytes: number;
  readonly #clock: Clock;
  readonly #accounts = new Map<string, Account>();
  /** The accounts that have waiters, with the least recently served first. */
  readonly #waiting = new Set<Account>();
  #movedAt = -Infinity;

  constructor(capacity: number, clock: Clock) {
    this.capacity = capacity;
    this.#clock = clock;
    this.#maxHoldBytes = Math.floor(capacity * maxHoldShare);
    this.#retryBytes = Math.floor(this.#maxHoldBytes / retriesAtOnce);
  }

  /** Returns an empty hold on the named account. The signal's abort disposes of it. */
  hold(name: string, signal: AbortSignal): Hold {
    const life = new Scope(signal);
    let bytes = 0;
    const resize = (to: number): void => {
      const from = bytes;
      bytes = to;
      if (to !== from) this.#charge(this.#account(name), from, to);
    };
    life.signal.addEventListener('abort', () => resize(0));
    return {
      maxBytes: this.#maxHoldBytes,
      get bytes() {
        return bytes;
      },
      tryGrow: (asked) => {
        const to = Math.min(asked, this.#maxHoldBytes);
        if (to <= bytes) return true;
        life.signal.throwIfAborted();
        const { held = 0, queues } = this.#accounts.get(name) ?? {};
        // Work that has barely begun joins the queue, rather than fill the room and then lose more.
        const mustQueue = sizeOf(to) === 'large' && queues?.large.size && bytes < this.#retryBytes;
        if (mustQueue || to - bytes > this.#room(held, sizeOf(to))) return false;
        resize(to);
        return true;
      },
      shrink: (to) => resize(Math.max(Math.min(to, bytes), 0)),
      queue: async (needed, timeoutMs) => {
        resize(0);
        life.signal.throwIfAborted();
        const bytesNeeded = Math.min(needed, this.#maxHoldBytes);
        await this.#queue(this.#account(name), bytesNeeded, resize, timeoutMs, life.signal);
      },
      [Symbol.dispose]: () => life.abort(),
    };
  }

  /** How many more bytes an account that holds this many may take. */
  #room(held: number, size: Size): number {
    const ratio = heldPerFree[size];
    let room = Math.floor((ratio * (this.capacity - this.used) - held) / (ratio + 1));
    if (held === 0 || size === 'small') return room;
    for (const other of this.#waiting) {
      const [first] = other.queues.large;
      if (first && other.held === 0) room = Math.min(room, first.needed - held);
    }
    return room;
  }

  #account(name: string): Account {
    const account = this.#accounts.get(name) ?? {
      name,
      held: 0,
      movedAt: -Infinity,
      queues: { small: new Set(), large: new Set() },
    };
    this.#accounts.set(name, account);
    return account;
  }

  #charge(account: Account, from: number, to: number): void {
    account.held += to - from;
    this.used += to - from;
    if (to > from) return;
    if (sizeOf(from) === 'large' || account.queues.small.size > 0)
      this.#movedAt = account.movedAt = this.#clock.now();
    this.#serve();
    this.#prune(account);
  }

  #queue(
    account: Account,
    needed: number,
    resize: (bytes: number) => void,
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<void> {
    const size = sizeOf(needed);
    const generous = Math.max(2 * needed, size === 'large' ? this.#retryBytes : 0);
    const wanted = Math.floor(Math.min(generous, size === 'large' ? this.#maxHoldBytes : smallHoldBytes));
    return new Promise((resolve, reject) => {
      const scope = new Scope(signal);
      const refuse = (): void => scope.abort(throttled());
      const cancels = [
        whenQuiet(this.#clock, timeoutMs, () => (account.held > 0 ? account.movedAt : this.#movedAt), refuse),
        this.#clock.after(maxQueueMs, refuse),
      ];
      const waiter: Waiter = {
        needed,
        wanted,
        grant(bytes) {
          resize(bytes);
          resolve();
          scope.abort();
        },
      };
      scope.signal.addEventListener('abort', () => {
        for (const cancel of cancels) cancel();
        // A waiter that was granted has already left the queue.
        if (!account.queues[size].delete(waiter)) return;
        reject(FedError.from(scope.signal.reason, 'Cancelled'));
        this.#serve();
        this.#prune(account);
      });
      account.queues[size].add(waiter);
      this.#waiting.add(account);
      this.#serve();
    });
  }

  /** Accounts take turns: one that is served moves to the end of the set, where this loop meets it again. */
  #serve(): void {
    for (const account of this.#waiting) {
      if (!this.#serveFirst(account, 'small') && !this.#serveFirst(account, 'large')) continue;
      this.#waiting.delete(account);
      if (hasWaiters(account)) this.#waiting.add(account);
    }
  }

  #serveFirst({ held, queues }: Account, size: Size): boolean {
    const [waiter] = queues[size];
    const room = this.#room(held, size);
    // An account that holds nothing cannot make more room by waiting for its own work to end.
    if (!waiter || room < (held === 0 ? waiter.needed : waiter.wanted)) return false;
    queues[size].delete(waiter);
    waiter.grant(Math.min(waiter.wanted, room));
    return true;
  }

  #prune(account: Account): void {
    if (hasWaiters(account)) return;
    this.#waiting.delete(account);
    if (account.held === 0) this.#accounts.delete(account.name);
  }
}

export function throttled(): FedError {
  return new FedError(
    'Throttled',
    'other large reads are using the memory for lists; try again, or narrow the query with -n or -l',
  );
}

function sizeOf(bytes: number): Size {
  return bytes <= smallHoldBytes ? 'small' : 'large';
}

function hasWaiters({ queues }: Account): boolean {
  return queues.small.size + queues.large.size > 0;
}

export const progressEveryMs = 250;

/** Waits in `Hold.queue` during a list, and reports progress meanwhile, so that the wait is not taken for a dead cluster. */
export async function* queueWithProgress(
  hold: Hold,
  needed: number,
  { clock, timeoutMs, signal }: { clock: Clock; timeoutMs: number; signal: AbortSignal },
): AsyncGenerator<{ type: 'progress' }, void> {
  using scope = new Scope(signal);
  const queued = hold.queue(needed, timeoutMs);
  const stop = (): void => scope.abort();
  queued.then(stop, stop);
  while (!scope.signal.aborted) {
    yield { type: 'progress' };
    await sleep(clock, progressEveryMs, scope.signal);
  }
  await queued;
}

/** The budget's share of the memory. The rest is for the program itself, its connections, last-known data and garbage. */
const shareOfMemory = 1 / 5;

/**
 * The bytes for lists in flight. Node.js gives its heap half of a container's memory, so twice the heap limit stands
 * for the memory limit where that is lower or unknown, which `process.constrainedMemory` reports as 0 or undefined.
 */
export function budgetBytes(constrainedBytes: number | undefined, heapLimitBytes: number): number {
  return Math.floor(Math.min(constrainedBytes || Infinity, 2 * heapLimitBytes) * shareOfMemory);
}

export const processBudget = new ByteBudget(
  budgetBytes(process.constrainedMemory(), getHeapStatistics().heap_size_limit),
  systemClock,
);

/**
 * The account for what the hub reads on a user's behalf: streams and last-known pages. An answer that is being put
 * together waits for those, so they must not wait in the same account for the answer's bytes.
 */
export function sourceAccount(account = ''): string {
  return `${account} sources`;
}
