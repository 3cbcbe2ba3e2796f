import { encodeRecord } from '../base/byte-streams.ts';
import { FedError } from '../base/errors.ts';
import { type Clock, Notifier, Scope } from '../base/runtime.ts';
import { dataCost, type Frame, initialWindow, maxDataBytes, minDataCost } from './frame.ts';
import { faultOf } from './messages.ts';

/** This window fills a 100 Mbit/s link at 150 ms of round trip. */
const maxWindow = 2 << 20;
/** If a whole window is read within this time, the window is the bottleneck, so it doubles. */
const fastWindowMs = 1000;

/** This error is made once, as a stack trace costs more than a probe. */
const closed = new FedError('Cancelled', 'the stream was closed');

export interface Carrier {
  clock: Clock;
  send(frame: Frame): void;
  hasRoom(): boolean;
  /** Notified when the socket may have room again. */
  flushed: Notifier;
  /** Takes bytes from the tunnel's budget for larger windows, if it has them. */
  reserve(bytes: number): boolean;
  /** Forgets a stream that is over, and takes back what it reserved. */
  release(id: number, reserved: number): void;
}

/**
 * Bytes in both directions, for one reader and one writer. Reading ends without an error only if the peer
 * sent everything. At most one window is ever held for a reader that stops.
 */
export class Stream implements AsyncIterable<Buffer>, Disposable {
  readonly #id: number;
  readonly #carrier: Carrier;
  readonly #life = new Scope();
  /** Aborts when either side resets the stream, both have ended it, or the tunnel closes. */
  readonly signal = this.#life.signal;
  readonly #changes = new Notifier();
  readonly #received: Uint8Array[] = [];
  #ended = false;
  #peerEnded = false;
  #sendCredit = initialWindow;
  #receiveCredit = initialWindow;
  #window = initialWindow;
  /** The bytes that have been read, and not yet given back as credit. */
  #owed = 0;
  /** Measures how fast the current window is being read. */
  #sample: { startedAt: number; bytes: number };

  constructor(id: number, carrier: Carrier) {
    this.#id = id;
    this.#carrier = carrier;
    this.#sample = { startedAt: carrier.clock.now(), bytes: 0 };
  }

  async write(bytes: Uint8Array): Promise<void> {
    const carrier = this.#carrier;
    for (let offset = 0; offset < bytes.length;) {
      await this.#changes.until(() => this.#sendCredit >= minDataCost, this.signal);
      // Writers wake together, and an earlier one may have taken the room.
      while (!carrier.hasRoom()) await carrier.flushed.until(() => carrier.hasRoom(), this.signal);
      this.signal.throwIfAborted();
      const piece = bytes.subarray(offset, offset + Math.min(maxDataBytes, this.#sendCredit));
      this.#sendCredit -= dataCost(piece);
      carrier.send({ type: 'data', stream: this.#id, bytes: piece });
      offset += piece.length;
    }
  }

  /** Writes everything and ends. A failure resets the stream, so that half a body never passes for a whole one. */
  async writeAll(source: AsyncIterable<Uint8Array>): Promise<void> {
    try {
      for await (const bytes of source) await this.write(bytes);
      this.end();
    } catch (error) {
      this.reset(FedError.from(error, 'Cancelled'));
    }
  }

  /** Answers with records, and ends. A failure resets the stream, so this never rejects. */
  async respond(answer: () => AsyncIterable<{ type: string }>): Promise<void> {
    try {
      for await (const event of answer()) await this.write(encodeRecord(event));
      this.end();
    } catch (error) {
      this.reset(FedError.from(error));
    }
  }

  end(): void {
    if (this.signal.aborted) return;
    this.#carrier.send({ type: 'end', stream: this.#id });
    this.#ended = true;
    if (this.#peerEnded) this.drop(closed);
  }

  reset(error: FedError): void {
    if (this.signal.aborted) return;
    this.#carrier.send({ type: 'reset', stream: this.#id, value: faultOf(error) });
    this.drop(error);
  }

  [Symbol.dispose](): void {
    this.reset(closed);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Buffer> {
    for (;;) {
      await this.#changes.until(() => this.#received.length > 0 || this.#peerEnded, this.signal);
      const bytes = this.#received.shift();
      if (!bytes) return;
      this.#giveCredit(dataCost(bytes));
      yield Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    }
  }

  receive(frame: Frame & { type: 'data' | 'credit' | 'end' }): void {
    if (frame.type === 'credit') this.#sendCredit += frame.amount;
    else if (frame.type === 'end') this.#peerEnded = true;
    else {
      this.#receiveCredit -= dataCost(frame.bytes);
      if (this.#receiveCredit < 0 || this.#peerEnded) {
        throw new FedError('ProtocolError', 'received data beyond its credit or after its end');
      }
      this.#received.push(frame.bytes);
    }
    if (this.#ended && this.#peerEnded) this.drop(closed);
    this.#changes.notify();
  }

  /** Ends the stream without telling the peer. If the peer had sent everything, that can still be read. */
  drop(error: FedError): void {
    if (!this.#peerEnded) this.#received.length = 0;
    this.#carrier.release(this.#id, this.#window - initialWindow);
    this.#life.abort(error);
  }

  #giveCredit(cost: number): void {
    if (this.#peerEnded || this.signal.aborted) return;
    this.#owed += cost;
    this.#sample.bytes += cost;
    if (this.#sample.bytes >= this.#window) {
      const now = this.#carrier.clock.now();
      const fast = now - this.#sample.startedAt < fastWindowMs;
      if (fast && this.#window < maxWindow && this.#carrier.reserve(this.#window)) {
        this.#owed += this.#window;
        this.#window *= 2;
      }
      this.#sample = { startedAt: now, bytes: 0 };
    }
    if (this.#owed < this.#window / 4) return;
    this.#carrier.send({ type: 'credit', stream: this.#id, amount: this.#owed });
    this.#receiveCredit += this.#owed;
    this.#owed = 0;
  }
}
