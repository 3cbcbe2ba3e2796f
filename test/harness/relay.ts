import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { reservePort } from './reserve-port.ts';
import type { Sandbox } from './sandbox.ts';

export interface Clock {
  now(): number;
  sleep(ms: number): Promise<unknown>;
}

/** Up is from the side that dialled to the target. */
type Direction = 'up' | 'down';

interface Connection {
  /** A connection that was swallowed from its start never gets a second socket. */
  sockets: Socket[];
  /** How many of its ends have not hung up yet. */
  listening: number;
  /** `broken` has lost bytes or a FIN in a black hole, and cannot go on. */
  state: 'passing' | 'swallowing' | 'broken';
}

/** A throttled link hands over this much of its time at once, so bytes trickle in as on a real one. */
const sliceMs = 20;
/** A timer fires up to this late. Taken for idle time, that would cost a fast link a tenth of its rate. */
const lateMs = 5;

/**
 * A TCP hop on loopback that can misbehave. Faults add up, and last until `heal`.
 * It works above TCP, so a swallowed dial connects and then hears nothing, where a real one would not connect.
 */
export class Relay {
  readonly port: number;
  /** The loopback port that new connections go to. */
  target: number;
  /** Connections accepted so far. */
  accepted = 0;
  /** Bytes delivered so far. */
  readonly bytes = { up: 0, down: 0 };
  readonly #clock: Clock;
  readonly #server: Server;
  readonly #connections = new Set<Connection>();
  readonly #busyUntil = { up: 0, down: 0 };
  #swallowNew = false;
  #bytesPerMs = Infinity;
  #delayMs = 0;
  #cutAfterBytes = Infinity;

  static async start(
    sandbox: Pick<Sandbox, 'defer'>,
    target: number,
    clock: Clock = { now: () => performance.now(), sleep },
  ): Promise<Relay> {
    const relay = new Relay(await reservePort(sandbox), target, clock);
    await relay.heal();
    sandbox.defer(() => relay.refuse());
    return relay;
  }

  private constructor(port: number, target: number, clock: Clock) {
    this.port = port;
    this.target = target;
    this.#clock = clock;
    this.#server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.#accept(client));
  }

  get url(): string {
    return `https://localhost:${this.port}`;
  }

  /** Connections that at least one end still holds. */
  get open(): number {
    return [...this.#connections].filter(({ listening }) => listening > 0).length;
  }

  /** Resets the open connections, once. New ones work. */
  cut(): void {
    for (const connection of this.#connections) this.#reset(connection);
  }

  /** Cuts, once, when exactly this many more bytes have been delivered in both directions together. */
  cutAfter(bytes: number): void {
    this.#cutAfterBytes = bytes;
  }

  /** Resets the open connections and refuses new ones. */
  refuse(): void {
    this.blockNew('refuse');
    this.cut();
  }

  /** Swallows every byte and every close, on open and new connections. */
  blackHole(): void {
    this.blockNew('swallow');
    this.blackHoleOpen();
  }

  /** Swallows the open connections only, like a NAT that lost its table. */
  blackHoleOpen(): void {
    for (const connection of this.#connections) {
      if (connection.state === 'passing') connection.state = 'swallowing';
    }
  }

  /** Spares the open connections, like a new firewall rule. */
  blockNew(how: 'refuse' | 'swallow' = 'refuse'): void {
    if (how === 'swallow') this.#swallowNew = true;
    else if (this.#server.listening) this.#server.close();
  }

  /** Limits each direction. All connections share the link. */
  throttle(bitsPerSecond: number): void {
    this.#bytesPerMs = bitsPerSecond / 8 / 1000;
  }

  /** Delays each direction, so a round trip grows by twice as much. */
  delay(ms: number): void {
    this.#delayMs = ms;
  }

  /** Ends every fault. A connection that lost something in a black hole is reset; the others go on. */
  async heal(): Promise<void> {
    this.#swallowNew = false;
    this.#bytesPerMs = this.#cutAfterBytes = Infinity;
    this.#delayMs = this.#busyUntil.up = this.#busyUntil.down = 0;
    for (const connection of this.#connections) {
      if (connection.state === 'broken') this.#reset(connection);
      else connection.state = 'passing';
    }
    if (!this.#server.listening) await once(this.#server.listen(this.port, '127.0.0.1'), 'listening');
  }

  #accept(client: Socket): void {
    this.accepted++;
    const target = this.#swallowNew
      ? undefined
      : connect({ host: '127.0.0.1', port: this.target, allowHalfOpen: true, noDelay: true });
    const sockets = target ? [client, target] : [client];
    const connection: Connection = {
      sockets,
      listening: sockets.length,
      state: target ? 'passing' : 'broken',
    };
    this.#connections.add(connection);
    for (const socket of sockets) {
      socket.on('error', () => {
        if (this.#passes(connection)) this.#reset(connection);
      });
      socket.on('close', () => {
        if (sockets.every(({ destroyed }) => destroyed)) this.#connections.delete(connection);
      });
    }
    void this.#pump(connection, 'up', client, target);
    if (target) void this.#pump(connection, 'down', target, client);
  }

  /** Whether something may cross now. If not it is lost, and the connection with it. */
  #passes(connection: Connection): boolean {
    if (connection.state === 'swallowing') connection.state = 'broken';
    return connection.state === 'passing';
  }

  async #pump(connection: Connection, direction: Direction, from: Socket, to?: Socket): Promise<void> {
    let inFlight = Promise.resolve();
    const send = (deliver: (to: Socket) => void) => {
      const due = this.#clock.now() + this.#delayMs;
      inFlight = inFlight.then(async () => {
        await this.#sleepUntil(due);
        if (this.#passes(connection) && to?.writable) deliver(to);
      });
    };
    try {
      for await (let chunk of from.iterator({ destroyOnReturn: false })) {
        while (chunk.length > 0 && !from.destroyed && this.#passes(connection)) {
          const slice: Buffer = chunk.subarray(0, Math.ceil(this.#bytesPerMs * sliceMs));
          chunk = chunk.subarray(slice.length);
          await this.#takeTurn(direction, slice.length);
          send((socket) => this.#deliver(socket, direction, slice));
          if (to?.writableNeedDrain) await drained(to);
        }
      }
      send((socket) => socket.end());
    } catch {
      // The socket was reset, which its error listener has passed on.
    }
    connection.listening--;
  }

  async #takeTurn(direction: Direction, bytes: number): Promise<void> {
    if (this.#bytesPerMs === Infinity) return;
    const [busyUntil, now] = [this.#busyUntil[direction], this.#clock.now()];
    const start = now - busyUntil <= lateMs ? busyUntil : now;
    await this.#sleepUntil((this.#busyUntil[direction] = start + bytes / this.#bytesPerMs));
  }

  async #sleepUntil(time: number): Promise<void> {
    const ms = time - this.#clock.now();
    if (ms > 0) await this.#clock.sleep(ms);
  }

  #deliver(to: Socket, direction: Direction, slice: Buffer): void {
    const part = slice.subarray(0, this.#cutAfterBytes);
    to.write(part);
    this.bytes[direction] += part.length;
    this.#cutAfterBytes -= part.length;
    if (this.#cutAfterBytes > 0) return;
    this.#cutAfterBytes = Infinity;
    this.cut();
  }

  #reset(connection: Connection): void {
    this.#connections.delete(connection);
    for (const socket of connection.sockets) {
      // Only an established socket that has sent no FIN can be reset.
      if (socket.connecting || !socket.writable) socket.destroy();
      else socket.resetAndDestroy();
    }
  }
}

function drained(socket: Socket): Promise<void> {
  return new Promise((resolve) => {
    const done = () => {
      socket.off('drain', done).off('close', done);
      resolve();
    };
    socket.on('drain', done).on('close', done);
  });
}
