import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { defaultIntervalMs } from '../../../../shared/api/settings.ts';
import { decodeFrame, encodeFrame, maxDataBytes } from '../../../../shared/tunnel/frame.ts';
import { timersFor } from '../../../../shared/tunnel/timers.ts';
import { Tunnel } from '../../../../shared/tunnel/tunnel.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const timers = timersFor(defaultIntervalMs);

/** A tunnel whose socket takes a message only when the test says so. */
function stuckTunnel() {
  const queue: { message: Buffer; sent: () => void }[] = [];
  const websocket = Object.assign(new EventEmitter(), {
    bufferedAmount: 0,
    send(message: Buffer, sent: () => void) {
      queue.push({ message, sent });
      websocket.bufferedAmount += message.length;
    },
    close() {},
    terminate() {},
  });
  function take() {
    const { message, sent } = queue.shift()!;
    websocket.bufferedAmount -= message.length;
    sent();
    return decodeFrame(message);
  }
  const [socket, clock] = [new EventEmitter(), new ManualClock()];
  return { tunnel: new Tunnel(websocket, socket, { clock, timers }), websocket, socket, clock, take };
}

test('100 streams write at once: they take turns, and a control frame is behind little', async () => {
  const { tunnel, websocket, clock, take } = stuckTunnel();
  const streams = Array.from({ length: 100 }, () => tunnel.open({}, new AbortController().signal));
  const writes = streams.map((stream) => stream.write(Buffer.alloc(4 * maxDataBytes)));
  const order: number[] = [];
  while (order.length < 4 * streams.length) {
    await clock.advance(0);
    expect(websocket.bufferedAmount).toBeLessThan(4 * maxDataBytes);
    const frame = take();
    if (frame.type === 'data') order.push(frame.stream);
  }
  await Promise.all(writes);
  expect(new Set(order.slice(0, 2 * streams.length)).size).toBe(streams.length);
});

test('a frame arrives a byte at a time, and then nothing does', async () => {
  const { tunnel, socket, clock } = stuckTunnel();
  for (let bytes = 0; bytes < 10; bytes++) {
    socket.emit('data');
    await clock.advance(timers.silenceMs - 10);
  }
  expect(tunnel.closed.aborted).toBe(false);
  await clock.advance(20);
  expect(tunnel.closed.reason).toMatchObject({ code: 'Timeout' });
});

test('one side drains: both know it, and streams still open', () => {
  const [near, far] = [stuckTunnel(), stuckTunnel()];
  near.take();
  expect(far.tunnel.draining.aborted).toBe(false);
  near.tunnel.drain();
  far.websocket.emit('message', encodeFrame(near.take()));
  expect([near.tunnel.draining.aborted, far.tunnel.draining.aborted]).toEqual([true, true]);
  far.tunnel.open({}, new AbortController().signal);
  expect(far.tunnel.streamCount).toBe(1);
});
