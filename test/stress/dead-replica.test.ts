import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
    hub: { startBalancer },
  });
  await fleet.member('eu-1').createPods({ count: 2, status: 'Pending' });
});
afterAll(() => fleet?.stop());

test.each([
  // A reset on arrival would fail the balancer's own connect, and it would move on to the live replica.
  ['refuses', (socket: Socket) => socket.once('data', () => socket.resetAndDestroy())],
  ['swallows', (socket: Socket) => socket.resume()],
])('commands succeed while an address in the Service %s every connection', async (_, meet) => {
  let met = 0;
  const dead = createServer((socket) => {
    met++;
    meet(socket.on('error', () => {}));
  });
  await once(dead.listen(0, '127.0.0.1'), 'listening');
  const { port } = dead.address() as AddressInfo;
  const { api } = fleet.hub.balancers!;
  await api.setTarget(port, true);
  onTestFinished(async () => {
    await api.setTarget(port, false);
    dead.close();
  });

  for (const [command, rows] of [
    ['clusters', 1],
    ['hubs', 1],
    ['get pods -l app=web', 2],
  ] as const) {
    // The control plane's own requests take turns at the balancer too, so a run may miss the dead address.
    for (const before = met; met < before + 2;) {
      // The aggregator would otherwise keep using a connection to the live replica.
      fleet.hub.relays.api.cut();
      const { code, stdout, stderr } = await fleet.fed(command.split(' '));
      expect({ code, stderr }).toMatchObject({ code: 0 });
      expect(stdout.trimEnd().split('\n')).toHaveLength(1 + rows);
    }
  }
});
