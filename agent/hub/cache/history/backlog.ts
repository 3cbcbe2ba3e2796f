import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Store } from '../../store/index.ts';
import type { Steps } from './spans.ts';

/** Changes wait unpacked, so that a block is opened once for many. They may take this much in the whole hub. */
const maxPendingBytes = 48 << 20;
/** These take a few milliseconds, or some tens if each opens a block. */
const stepsPerTurn = 32;
/** A comparison with a stored list holds that list in memory. */
const maxComparisons = 4;

const backlogs = new WeakMap<Store, Backlog>();

/** The work and the memory that all of a hub's recorders share. */
export class Backlog {
  /** The size of what is packed and not saved yet. */
  unsavedBytes = 0;
  readonly admitComparison = pLimit(maxComparisons);
  readonly #pending = new Map<{ cut(): void }, number>();
  #pendingBytes = 0;
  readonly #jobs = new Set<{ steps: Steps; resolve(): void; reject(error: unknown): void }>();
  #isRunning = false;

  static of(store: Store): Backlog {
    const backlog = backlogs.get(store) ?? new Backlog();
    backlogs.set(store, backlog);
    return backlog;
  }

  /** Records the size of a writer's unpacked changes. If there are too many in all, every writer packs its own. */
  setPending(writer: { cut(): void }, bytes: number): void {
    this.#pendingBytes += bytes - (this.#pending.get(writer) ?? 0);
    if (bytes === 0) return void this.#pending.delete(writer);
    this.#pending.set(writer, bytes);
    if (this.#pendingBytes > maxPendingBytes) for (const each of this.#pending.keys()) each.cut();
  }

  /** Jobs run in order, in the background. */
  run(steps: Steps): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#jobs.add({ steps, resolve, reject });
      if (!this.#isRunning) void this.#work();
    });
  }

  /** Whoever adds work does as much of the earlier work, so that a flood of changes cannot outrun it. */
  advance(count: number): void {
    let left = count;
    for (const job of this.#jobs) {
      try {
        do if (left-- <= 0) return;
        while (!job.steps.next().done);
        job.resolve();
      } catch (error) {
        job.reject(error);
      }
      this.#jobs.delete(job);
    }
  }

  async #work(): Promise<void> {
    this.#isRunning = true;
    while (this.#jobs.size > 0) {
      await setImmediate();
      this.advance(stepsPerTurn);
    }
    this.#isRunning = false;
  }
}
