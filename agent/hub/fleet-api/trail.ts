import { randomBytes } from 'node:crypto';
import { Holdings, type Step } from './holdings.ts';

/** How far behind a watch's newest event a client may be and still resume: more than sockets buffer. */
const defaultKeptSteps = 8192;

/** The holdings after each event of one list or watch. An event costs one step, however large the fleet. */
export class Trail {
  /** Random, so that no other hub process takes one of our cursors for its own. */
  readonly id = randomBytes(9).toString('hex');
  readonly query: string;
  readonly #keptSteps: number;
  /** The holdings at `#first`, before `#steps`. */
  #base: Step[];
  #first = 0;
  readonly #steps: Step[] = [];
  /** Steps that no cursor includes yet. Quiet clusters move on too, and must not push the last cursor out. */
  readonly #pending = new Map<string, Step>();

  constructor(query: string, start: Holdings, keptSteps = defaultKeptSteps) {
    this.query = query;
    this.#base = [...start.steps()];
    this.#keptSteps = keptSteps;
  }

  /** In steps. */
  get size(): number {
    return this.#base.length + this.#steps.length + this.#pending.size;
  }

  add(step: Step): void {
    this.#pending.set('position' in step ? step.cluster : `${step.cluster}/${step.namespace}`, step);
  }

  /** Names the holdings after every step so far. */
  cursor(): string {
    for (const step of this.#pending.values()) this.#steps.push(step);
    this.#pending.clear();
    if (this.#steps.length >= 2 * this.#keptSteps) {
      const old = this.#steps.splice(0, this.#steps.length - this.#keptSteps);
      this.#base = [...new Holdings([...this.#base, ...old]).steps()];
      this.#first += old.length;
    }
    return `${this.id}-${this.#first + this.#steps.length}`;
  }

  holdingsAt(index: number): Holdings | undefined {
    const count = index - this.#first;
    if (count < 0 || count > this.#steps.length) return undefined;
    return new Holdings([...this.#base, ...this.#steps.slice(0, count)]);
  }
}
