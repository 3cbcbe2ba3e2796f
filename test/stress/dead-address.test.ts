import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../harness/reserve-port.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

test('a replica is killed, and most addresses of the Service are dead: its agent returns, and is never blamed', async () => {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
    hub: { startBalancer },
  });
  onTestFinished(() => fleet.stop());
  const { hub, sandbox } = fleet;
  await fleet.waitForState('eu-1', 'Ready');
  const survivor = await hub.addReplica('b');
  const swallowed: Socket[] = [];
  const swallow = (socket: Socket) => swallowed.push(socket.on('error', () => {}).resume());
  // A reset on arrival would fail the balancer's own connect, and it would move on to the next port.
  let refused = 0;
  const refuse = (socket: Socket) =>
    socket
      .on('error', () => {})
      .once('data', () => {
        refused++;
        socket.resetAndDestroy();
      });
  // Each route has a balancer of its own, so only its one test of new connections can take the survivor's turn from it.
  // At most six of its eight attempts are then swallowed.
  const balancers = { tunnel: await startBalancer(sandbox), heartbeat: await startBalancer(sandbox) };
  const setTarget = (port: number, isUsed: boolean) =>
    Promise.all(Object.values(balancers).map((balancer) => balancer.setTarget(port, isUsed)));
  // A balancer skips a port that is closed, as a Service does not, so these stand for the dead addresses.
  const deadPorts: number[] = [];
  for (const treat of [swallow, swallow, refuse, swallow]) {
    const [server, port] = [createServer(treat), await reservePort(sandbox)];
    await once(server.listen(port, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    await setTarget(port, true);
    deadPorts.push(port);
  }
  await setTarget(survivor.agentPort, true);
  const { relays } = fleet.member('eu-1');
  relays.tunnel.target = balancers.tunnel.port;
  relays.heartbeat.target = balancers.heartbeat.port;
  await hub.stop('SIGKILL');
  const killedAt = performance.now();

  await waitFor(() => fleet.fed(['get', 'ns', '--max-stale=0']), { until: ({ code }) => code === 0 });
  await waitFor(
    async () => {
      const sinceMs = performance.now() - killedAt;
      const status = await fleet.clusterState('eu-1');
      return status?.state === 'Ready' && status.heartbeatAgeMs < sinceMs;
    },
    { what: 'a heartbeat to reach the survivor' },
  );
  expect(swallowed.length).toBeGreaterThan(0);
  await waitFor(() => swallowed.every(({ destroyed }) => destroyed), {
    what: 'the lost attempts to be closed',
  });
  expect(survivor.logs()).not.toMatch(/"state":"(Offline|TunnelDown|Degraded)"/);
  expect(fleet.member('eu-1').agents[0]!.logs()).not.toMatch(/the (tunnel|heartbeat) fails: no answer/);

  // Half of all new connections are now refused, and that is no fault of the member's route.
  for (const port of deadPorts.toSpliced(2, 1)) await setTarget(port, false);
  refused = 0;
  for (let round = 0; round < 3; round++)
    expect(await fleet.fed(['diagnose', 'eu-1'])).toMatchObject({ code: 0 });
  expect(refused).toBeGreaterThan(0);
});
