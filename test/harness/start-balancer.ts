import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { reservePort } from './reserve-port.ts';
import type { Sandbox } from './sandbox.ts';

export interface Balancer {
  port: number;
  /** Sends new connections to a loopback port too, or no longer. Open ones stay. */
  setTarget(port: number, isUsed: boolean): Promise<void>;
}

/** A TCP load balancer without affinity or health checks: round robin, skipping a target that refuses. */
export async function startBalancer(sandbox: Sandbox): Promise<Balancer> {
  const targets = new Set<number>();
  const balancer: Balancer = {
    port: await reservePort(sandbox),
    async setTarget(port, isUsed) {
      if (isUsed) targets.add(port);
      else targets.delete(port);
    },
  };
  const sockets = new Set<Socket>();
  const track = (socket: Socket) => {
    sockets.add(socket);
    return socket.on('error', () => socket.destroy()).on('close', () => sockets.delete(socket));
  };
  let turn = 0;
  async function serve(client: Socket) {
    const ports = [...targets];
    const first = turn++ % ports.length;
    for (const port of [...ports.slice(first), ...ports.slice(0, first)]) {
      const target = track(connect({ host: '127.0.0.1', port, noDelay: true }));
      const isOpen = await once(target, 'connect').then(Boolean, () => false);
      if (!isOpen) continue;
      await Promise.allSettled([pipeline(client, target), pipeline(target, client)]);
      return;
    }
    client.destroy();
  }
  const server = createServer({ noDelay: true }, (client) => void serve(track(client)));
  await once(server.listen(balancer.port, '127.0.0.1'), 'listening');
  sandbox.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return balancer;
}
