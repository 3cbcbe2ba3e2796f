import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { type EventEmitter, once } from 'node:events';
import { createServer } from 'node:net';
import type { Sandbox } from './sandbox.ts';

/** Below the ephemeral ranges of Linux and macOS, so the kernel never gives one to an outgoing connection. */
const ports = { from: 15_000, to: 30_000 };

async function binds(socket: EventEmitter): Promise<boolean> {
  try {
    await once(socket, 'listening');
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
    throw error;
  }
}

/**
 * A loopback TCP port that stays ours until the sandbox stops, also while nothing listens on it.
 * Holding the UDP port of the same number keeps other fleets off it, and the kernel frees that if we die.
 */
export async function reservePort(sandbox: Pick<Sandbox, 'defer'>): Promise<number> {
  for (;;) {
    const port = randomInt(ports.from, ports.to);
    const claim = createSocket('udp4').unref();
    if (await binds(claim.bind(port, '127.0.0.1'))) {
      const trial = createServer();
      if (await binds(trial.listen(port, '127.0.0.1'))) {
        await once(trial.close(), 'close');
        sandbox.defer(() => claim.close());
        return port;
      }
    }
    claim.close();
  }
}
