/**
 * The simulation's time and its processes. One event of one process runs at a time, and all the promises that it wakes
 * settle before the next. So `current` says whose code is running, and the order of events depends on the seed alone.
 */
import { setImmediate } from 'node:timers/promises';

/** The platform replaces this function, so the real one is kept. */
const nextTurn = setImmediate;

interface Event {
  at: number;
  order: number;
  /** Without one, the event is the network's or an API server's, and wakes no promise. */
  process: Process | undefined;
  call: (() => void) | undefined;
}

const isBefore = (a: Event, b: Event) => a.at < b.at || (a.at === b.at && a.order < b.order);

export class Scheduler {
  now = 0;
  current: Process | undefined;
  readonly #heap: Event[] = [];
  #order = 0;
  /** Work in Node's thread pool. It takes no simulated time, and its results come in the order of the calls. */
  readonly #jobs: (() => Promise<void>)[] = [];

  /** Returns the function that cancels the call. */
  after(ms: number, process: Process | undefined, call: () => void): () => void {
    const event: Event = { at: this.now + ms, order: this.#order++, process, call };
    const heap = this.#heap;
    let index = heap.length;
    for (let parent; index > 0 && isBefore(event, heap[(parent = (index - 1) >> 1)]); index = parent)
      heap[index] = heap[parent];
    heap[index] = event;
    return () => void (event.call = undefined);
  }

  inOrder<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => this.#jobs.push(() => work().then(resolve, reject)));
  }

  async runUntil(isOver: () => boolean): Promise<void> {
    while (!isOver()) {
      const event = this.#take();
      const { process, call } = event;
      if (!call || process?.isDead) continue;
      this.now = event.at;
      if (process?.isPaused) {
        process.overdue.push(() => event.call?.());
        continue;
      }
      this.current = process;
      call();
      if (!process) continue;
      await nextTurn();
      for (let job; (job = this.#jobs.shift()); await nextTurn()) await job();
    }
  }

  #take(): Event {
    const heap = this.#heap;
    const [first] = heap;
    const last = heap.pop()!;
    let index = 0;
    for (let child; (child = 2 * index + 1) < heap.length; index = child) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[index] = heap[child];
    }
    if (heap.length > 0) heap[index] = last;
    return first;
  }
}

/** A hub, an agent, or the user. Each has a monotonic clock of its own, which starts with it. */
export class Process {
  readonly host: string;
  readonly startedAt: number;
  isDead = false;
  /** How far its wall clock is set off. */
  wallOffsetMs = 0;
  /** The timers that fell due during a pause. */
  readonly overdue: (() => void)[] = [];
  /** What the kernel does for a process that has died, such as closing its sockets. */
  readonly atDeath = new Set<() => void>();
  /** The process's answer to a readiness probe, once it serves those. */
  isReady: (() => boolean) | undefined;
  readonly #scheduler: Scheduler;
  readonly #inputs: (() => void)[] = [];
  #pauses = 0;

  constructor(host: string, scheduler: Scheduler) {
    this.host = host;
    this.#scheduler = scheduler;
    this.startedAt = scheduler.now;
  }

  get isPaused() {
    return this.#pauses > 0;
  }

  /** Runs the call in this process as soon as it can, after every earlier input. */
  input(call: () => void) {
    this.#inputs.push(call);
    if (!this.isPaused) this.#scheduler.after(0, this, this.#takeInput);
  }

  /** Returns the function that ends the pause. As in Node.js, the overdue timers then run before any input is read. */
  pause() {
    this.#pauses++;
    return () => {
      if (--this.#pauses > 0) return;
      const timers = this.overdue.splice(0).filter((call) => call !== this.#takeInput);
      for (const call of [...timers, ...this.#inputs.map(() => this.#takeInput)])
        this.#scheduler.after(0, this, call);
    };
  }

  kill() {
    if (this.isDead) return;
    this.isDead = true;
    for (const call of this.atDeath) call();
  }

  readonly #takeInput = () => this.#inputs.shift()?.();
}
