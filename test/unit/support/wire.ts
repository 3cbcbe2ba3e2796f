import { EventEmitter } from 'node:events';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { Tunnel, type TunnelOptions } from '../../../shared/tunnel/tunnel.ts';

/** Runs calls in order, and keeps them while it is closed. */
export class Gate {
  #held: (() => void)[] | undefined;

  pass(call: () => void) {
    if (this.#held) this.#held.push(call);
    else call();
  }

  close() {
    this.#held ??= [];
  }

  open() {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const call of held) this.pass(call);
  }
}

/** Says when each of two ends receives what the other has sent. */
type Delivery = (side: number, call: () => void) => void;

/** The two ends of a connection in memory. */
export function socketPair(deliver: Delivery): Duplex[] {
  const toFar = (side: number, call: (far: Duplex) => unknown) =>
    queueMicrotask(() => deliver(1 - side, () => call(ends[1 - side])));
  const ends = [0, 1].map(
    (side) =>
      new Duplex({
        read() {},
        write(bytes, _, done) {
          toFar(side, (far) => far.push(bytes));
          done();
        },
        final(done) {
          toFar(side, (far) => far.push(null));
          done();
        },
        destroy(error, done) {
          toFar(side, (far) => far.destroy());
          done(error);
        },
      }),
  );
  return ends;
}

/** The two ends of a tunnel in memory. */
export function tunnelPair(
  options: [TunnelOptions, TunnelOptions],
  deliver: Delivery = (_, call) => call(),
): Tunnel[] {
  const sockets = [new EventEmitter(), new EventEmitter()];
  const ends = [0, 1].map((side) => {
    const toFar = (call: () => void) => queueMicrotask(() => deliver(1 - side, call));
    return Object.assign(new EventEmitter(), {
      bufferedAmount: 0,
      readyState: WebSocket.OPEN,
      CLOSED: WebSocket.CLOSED,
      send: (message: Buffer) =>
        toFar(() => {
          sockets[1 - side].emit('data');
          ends[1 - side].emit('message', message);
        }),
      close: () =>
        toFar(() =>
          ends.forEach((end) => Object.assign(end, { readyState: end.CLOSED }).emit('close', 1006)),
        ),
      terminate() {},
    });
  });
  return ends.map((end, side) => new Tunnel(end, sockets[side], options[side]));
}
