import { Notifier } from '../base/notifier.ts';

/** How many values may wait before senders do. */
const capacity = 16;

/** Many senders and one reader, with backpressure. */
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

  /** Does not wait for the reader. */
  push(value: T): void {
    if (this.#closed) return;
    this.#values.push(value);
    this.#arrived.notify();
  }

  async send(value: T): Promise<void> {
    this.push(value);
    if (this.#values.length >= capacity)
      await this.#drained.until(() => this.#values.length < capacity, this.#signal);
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
}
