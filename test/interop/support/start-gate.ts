import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { reservePort } from '../../harness/reserve-port.ts';
import type { Sandbox } from '../../harness/sandbox.ts';

/** Passes TCP from a loopback address to a port of 127.0.0.1, as a firewall would: only for clients at `from`. */
export async function startGate(
  sandbox: Sandbox,
  { host, from, to }: { host: string; from: string; to: number },
) {
  const gate = { port: await reservePort(sandbox), passed: 0, refused: 0 };
  const server = createServer((client) => {
    if (client.remoteAddress !== from) {
      gate.refused++;
      return void client.destroy();
    }
    gate.passed++;
    pipeline(client, connect(to, '127.0.0.1'), client, () => client.destroy());
  });
  await once(server.listen(gate.port, host), 'listening');
  sandbox.defer(() => server.close());
  return gate;
}
