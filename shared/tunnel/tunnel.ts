import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { processBudget } from '../base/budget.ts';
import { formatSeconds } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { type Clock, Notifier, Scope, whenQuiet } from '../base/runtime.ts';
import { decodeFrame, encodeFrame, type Frame, maxFrameBytes } from './frame.ts';
import { errorOf, faultSchema, parseMessage } from './messages.ts';
import { type Carrier, Stream } from './stream.ts';
import type { Timers } from './timers.ts';

/** With `windowBudget`, this bounds what a tunnel holds: 512 × 128 KiB + 16 MiB. */
export const maxStreams = 512;
const windowBudget = 16 << 20;
/** Windows grow only while less than this share of the process's budget is in use. */
const windowShare = 1 / 4;
/** Data frames wait while this much is unsent, so a control frame never queues behind more. */
const dataHighWater = 32 << 10;
/** Control frames never wait, so this much unsent means that the peer has stopped reading. */
const maxUnsent = 16 << 20;
/** The peer has this long to answer a close frame. */
const closeGraceMs = 1000;
/** A retired tunnel is checked for streams this often, which leaves every replica time to learn of its successor. */
const retireCheckMs = 1500;
/** Websocket close codes from 4000 are the application's. We use one, and put the cause in its reason. */
const closeCode = 4000;

export const websocketOptions = { maxPayload: maxFrameBytes, perMessageDeflate: false, autoPong: false };

export interface TunnelOptions {
  clock: Clock;
  /** The clock on which silence and probes time out, if that is not `clock`. */
  deadlines?: Clock;
  timers: Timers;
  /** These replace the limits that suit an agent's link. */
  maxStreams?: number;
  highWaterBytes?: number;
  /** The size of each frame is added to these. */
  bytes?: { sent: number; received: number };
  /** What this side's pings carry. */
  ping?: () => unknown;
  onPing?: (value: unknown) => void;
  onHello?: (value: unknown) => void;
  /** Only the agent sets these two, as the hub sends every probe and opens every stream. */
  onProbe?: () => Promise<unknown>;
  onStream?: (request: unknown, stream: Stream) => void;
}

/**
 * Many streams over one websocket. A stream that is not read never holds up another. When the tunnel closes,
 * for whatever cause, every stream fails with `TunnelDown`. The tunnel never retries: its callers do.
 */
export class Tunnel {
  readonly #websocket: WebSocket;
  readonly #socket: Duplex;
  readonly #options: TunnelOptions;
  readonly #carrier: Carrier;
  readonly #life = new Scope();
  readonly #draining = new Scope();
  /** Its reason is the `FedError` that closed the tunnel. */
  readonly closed = this.#life.signal;
  /** Aborts when either side has called `drain`. */
  readonly draining = this.#draining.signal;
  readonly #streams = new Map<number, Stream>();
  /** The bytes by which the streams' windows have grown. */
  readonly #windows = processBudget.hold('windows', this.closed);
  #lastId = 0;
  /** When any byte last arrived. */
  receivedAt: number;
  #sentAt = -Infinity;
  #dataAt = -Infinity;
  #midFrame = false;
  #isRetired = false;
  #probeCount = 0;
  #probe:
    { resolve(answer: unknown): void; reject(error: FedError): void; cancelDeadline(): void } | undefined;
  #cancelPing: (() => void) | undefined;
  readonly #cancelSilence: () => void;

  /** `socket` is the one beneath `websocket`, since on a slow link part of a frame is a sign of life too. */
  constructor(websocket: WebSocket, socket: Duplex, options: TunnelOptions) {
    const { clock, deadlines = clock, highWaterBytes = dataHighWater } = options;
    this.#websocket = websocket;
    this.#socket = socket;
    this.#options = options;
    this.receivedAt = clock.now();
    this.#carrier = {
      clock,
      send: (frame) => this.send(frame),
      hasRoom: () => websocket.bufferedAmount < highWaterBytes,
      flushed: new Notifier(),
      reserve: (bytes) => {
        const grown = this.#windows.bytes + bytes;
        // A larger window only adds speed, so it must not take the room that lists need.
        const isSpare = processBudget.used + bytes <= processBudget.capacity * windowShare;
        return grown <= windowBudget && isSpare && this.#windows.tryGrow(grown);
      },
      release: (id, reserved) => {
        if (this.#streams.delete(id)) this.#windows.shrink(this.#windows.bytes - reserved);
      },
    };
    socket.prependListener('data', () => {
      this.receivedAt = clock.now();
      this.#midFrame = true;
    });
    websocket.on('message', (message: Buffer) => {
      this.#midFrame = false;
      if (options.bytes) options.bytes.received += message.length;
      try {
        if (!this.closed.aborted) this.#receive(decodeFrame(message));
      } catch (error) {
        this.close(FedError.from(error, 'ProtocolError'));
      }
    });
    websocket.on('error', (error) => this.close(FedError.from(error, 'ProtocolError')));
    websocket.on('close', (code, reason) => {
      const message =
        code === closeCode ? `closed by its far end: ${reason.toString()}` : 'the connection was cut';
      this.close(new FedError('ConnectionLost', message));
    });
    const { silenceMs } = options.timers;
    this.#cancelSilence = whenQuiet(
      deadlines,
      silenceMs,
      () => this.receivedAt,
      () => this.close(new FedError('Timeout', `nothing arrived for ${formatSeconds(silenceMs)}`)),
    );
    this.#ping();
  }

  get streamCount(): number {
    return this.#streams.size;
  }

  get #isFull(): boolean {
    return this.#streams.size >= (this.#options.maxStreams ?? maxStreams);
  }

  /** When data or part of a frame last arrived. A probe's answer may be queued behind those, but not behind a ping. */
  get busyAt(): number {
    return this.#midFrame ? this.receivedAt : this.#dataAt;
  }

  /** The stream is reset when `signal` aborts. */
  open(request: unknown, signal: AbortSignal): Stream {
    signal.throwIfAborted();
    if (this.closed.aborted) throw this.#downError();
    if (this.#isFull) {
      throw new FedError('Throttled', `its tunnel is at the limit of ${maxStreams} streams`);
    }
    const id = ++this.#lastId;
    this.send({ type: 'open', stream: id, value: request });
    if (this.closed.aborted) throw this.#downError();
    const stream = this.#add(id);
    const cancel = (): void => stream.reset(FedError.from(signal.reason, 'Cancelled'));
    signal.addEventListener('abort', cancel);
    stream.signal.addEventListener('abort', () => signal.removeEventListener('abort', cancel));
    return stream;
  }

  /**
   * Resolves with the agent's answer. The timeout runs only while no data arrives, so a slow link is not taken for
   * a dead one. Only one probe may be outstanding.
   */
  probe(timeoutMs: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.closed.aborted) return reject(this.#downError());
      const late = (): void =>
        reject(
          new FedError('Timeout', `it is open, but a probe got no answer in ${formatSeconds(timeoutMs)}`),
        );
      const { clock, deadlines = clock } = this.#options;
      const cancelDeadline = whenQuiet(deadlines, timeoutMs, () => this.busyAt, late);
      this.#probe = { resolve, reject, cancelDeadline };
      this.send({ type: 'probe', stream: ++this.#probeCount });
    });
  }

  send(frame: Frame): void {
    if (this.closed.aborted) return;
    const message = encodeFrame(frame);
    if (this.#options.bytes) this.#options.bytes.sent += message.length;
    this.#sentAt = this.#options.clock.now();
    // Frames that follow each other closely leave in one write, which is most of what a small frame costs.
    if (this.#socket.writableCorked === 0) {
      this.#socket.cork();
      process.nextTick(() => this.#socket.uncork());
    }
    this.#websocket.send(message, () => this.#carrier.flushed.notify());
    if (this.#websocket.bufferedAmount > maxUnsent) {
      this.close(new FedError('ProtocolError', 'its far end has stopped reading'));
    }
  }

  /** This only announces the close, which is left to the caller. */
  drain(): void {
    this.send({ type: 'drain', stream: 0 });
    this.#draining.abort();
  }

  /** Closes the tunnel once its streams have ended, however long that takes. Call it when another has replaced it. */
  retire(): void {
    if (this.#isRetired) return;
    this.#isRetired = true;
    const check = (): void => {
      if (this.streamCount > 0) this.#options.clock.after(retireCheckMs, check);
      else this.close(new FedError('Cancelled', 'the tunnel has moved'));
    };
    this.#options.clock.after(retireCheckMs, check);
  }

  close(error: FedError): void {
    if (this.closed.aborted) return;
    this.#life.abort(error);
    this.#cancelPing?.();
    this.#cancelSilence();
    const down = this.#downError();
    this.#probe?.cancelDeadline();
    this.#probe?.reject(down);
    for (const stream of this.#streams.values()) stream.drop(down);
    if (this.#websocket.readyState === this.#websocket.CLOSED) return;
    this.#websocket.close(closeCode, error.code);
    const cancel = this.#options.clock.after(closeGraceMs, () => this.#websocket.terminate());
    this.#websocket.once('close', cancel);
  }

  #downError(): FedError {
    return new FedError('TunnelDown', `the tunnel closed: ${FedError.from(this.closed.reason).message}`);
  }

  #add(id: number): Stream {
    const stream = new Stream(id, this.#carrier);
    this.#streams.set(id, stream);
    return stream;
  }

  #receive(frame: Frame): void {
    const { clock, onHello, onPing, onProbe, onStream } = this.#options;
    switch (frame.type) {
      case 'hello':
        return onHello?.(frame.value);
      case 'ping':
        return onPing?.(frame.value);
      case 'drain':
        return this.#draining.abort();
      case 'probe':
        if (!onProbe) throw new FedError('ProtocolError', 'its far end may not probe');
        return void onProbe().then((value) => this.send({ type: 'answer', stream: frame.stream, value }));
      case 'answer':
        if (frame.stream !== this.#probeCount) return;
        this.#probe?.cancelDeadline();
        this.#probe?.resolve(frame.value);
        return void (this.#probe = undefined);
      case 'open':
        if (!onStream || frame.stream <= this.#lastId || this.#isFull) {
          throw new FedError('ProtocolError', `its far end may not open stream ${frame.stream}`);
        }
        this.#lastId = frame.stream;
        return onStream(frame.value, this.#add(frame.stream));
      case 'reset':
        return this.#streams.get(frame.stream)?.drop(errorOf(parseMessage(faultSchema, frame.value)));
      default:
        if (frame.type === 'data') this.#dataAt = clock.now();
        return this.#streams.get(frame.stream)?.receive(frame);
    }
  }

  #ping(): void {
    const { clock, timers, ping } = this.#options;
    this.#cancelPing = whenQuiet(
      clock,
      timers.pingIntervalMs,
      () => this.#sentAt,
      () => this.#ping(),
    );
    this.send({ type: 'ping', stream: 0, value: ping?.() });
  }
}
