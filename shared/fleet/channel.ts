import { Notifier } from '../base/runtime.ts';

/** How many values may wait before senders do. */
const capacity = 16;

/** A queue with many senders and one reader, and with backpressure. */
export class Channel<T> implements AsyncIterable<T> {
  readonly #signal: AbortSignal;
  readonly #values: T[] = [];
  readonly #arrived = new Notifier();
  readonly #drained = new Notifier();
  #closed = false;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  get idle(): boolean {
    return this.#values.length === 0;
  }

  /** Adds a value, and does not wait for the reader. */
  push(value: T): void {
    if (this.#closed) return;
    this.#values.push(value);
    this.#arrived.notify();
  }

  /** Waits for room. A closed channel never has any, so its senders stand still until the signal aborts. */
  async send(value: T): Promise<void> {
    this.push(value);
    if (!this.#hasRoom) await this.#drained.until(() => this.#hasRoom, this.#signal);
  }

  /** Ends the channel with this value. Whatever is sent later is dropped. */
  close(last: T): void {
    this.push(last);
    this.#closed = true;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T> {
    while (!this.#closed || !this.idle) {
      await this.#arrived.until(() => !this.idle, this.#signal);
      const batch = this.#values.splice(0);
      this.#drained.notify();
      yield* batch;
    }
  }

  get #hasRoom(): boolean {
    return !this.#closed && this.#values.length < capacity;
  }
}
