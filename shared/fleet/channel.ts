import { type ErrorCode, FedError } from '../base/errors.ts';
import { Notifier } from '../base/runtime.ts';

const capacity = 16;

/** The whole request has failed. */
export type FailureEvent = { type: 'error'; code: ErrorCode; message: string };

/** A queue with many senders and one reader, and with backpressure. */
export class Channel<T> {
  readonly #signal: AbortSignal;
  readonly #onClose: (() => void) | undefined;
  readonly #values: (T | FailureEvent)[] = [];
  readonly #arrived = new Notifier();
  readonly #drained = new Notifier();
  #closed = false;

  constructor(signal: AbortSignal, onClose?: () => void) {
    this.#signal = signal;
    this.#onClose = onClose;
  }

  get idle(): boolean {
    return this.#values.length === 0;
  }

  push(value: T | FailureEvent): void {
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
  close(last: T | FailureEvent): void {
    this.push(last);
    this.#closed = true;
    this.#onClose?.();
  }

  readonly fail = (error: unknown): void => {
    const { code, message } = FedError.from(error);
    this.close({ type: 'error', code, message });
  };

  async *[Symbol.asyncIterator](): AsyncGenerator<T | FailureEvent> {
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
