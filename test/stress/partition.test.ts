import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import { startWatch } from '../e2e/support/start-watch.ts';
import type { Relay } from '../harness/relay.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Replica } from '../harness/start-hub.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;
let replicas: Replica[];
let peerRelays: Relay[];

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
    hub: { startBalancer },
  });
  const { hub, sandbox } = fleet;
  const ports = [await reservePort(sandbox), await reservePort(sandbox)];
  peerRelays = await Promise.all(ports.map((port) => fleet.startRelay(port)));
  const NODE_OPTIONS = `--import=${new URL('detour.js', import.meta.url).href}`;
  replicas = await Promise.all(
    ['a', 'b'].map((name, index) =>
      hub.addReplica(name, {
        flags: [`--peer-listen=127.0.0.1:${ports[index]}`],
        env: { NODE_OPTIONS, DETOUR: `${ports[1 - index]}:${peerRelays[1 - index]!.port}` },
      }),
    ),
  );
  await hub.stop();
  await fleet.member('eu-1').createPods({ count: 1, status: 'Pending' });
});
afterEach(() => Promise.all(peerRelays.map((relay) => relay.heal())));
afterAll(() => fleet?.stop());

const hubs = () => fleet.fed(['hubs', '-o', 'json']);

/** Sends the member's agent to one replica, and users to the other. */
async function separate(holder: Replica, reader: Replica) {
  const { tunnel, heartbeat } = fleet.member('eu-1').relays;
  for (const relay of [tunnel, heartbeat]) Object.assign(relay, { target: holder.agentPort }).cut();
  Object.assign(fleet.hub.relays.api, { target: reader.apiPort }).cut();
  await waitFor(() => fleet.controlPlane.api.get(queryPath));
  await waitFor(hubs, {
    until: ({ code, stdout }) =>
      code === 0 && JSON.parse(stdout).items.find(({ name }) => name === holder.name).tunnels === 1,
  });
  await waitFor(() => fleet.fed(['get', 'pods', '--cached']), { until: ({ code }) => code === 0 });
}

test.each(['owns the cluster', 'does not own it'])(
  'a replica that %s is cut off from the one with the tunnel: nothing passes for fresh, and the member is not blamed',
  async (role) => {
    const [owner, other] = rankReplicas(replicas, 'eu-1');
    const [reader, holder] = role === 'owns the cluster' ? [owner!, other!] : [other!, owner!];
    await separate(holder, reader);
    const since = new Date().toISOString();
    const KUBECONFIG = fleet.sandbox.write(
      'eu-1.yaml',
      outputOf(await fleet.fed(['kubeconfig', 'eu-1']), 'kubeconfig'),
    );
    using watch = startWatch(fleet, 'watch configmaps -l cut -o json');
    await watch.reaches('eu-1', 'fresh');

    for (const relay of peerRelays) relay.blackHole();
    const metadata = { name: `behind-${holder.name}`, labels: { cut: '' } };
    await fleet.member('eu-1').api.post('/api/v1/namespaces/default/configmaps', { metadata });
    await watch.reaches('eu-1', 'stale');
    const [live, cached, context, diagnosis, replicaList] = await Promise.all([
      fleet.fed(['get', 'pods', '-o', 'json']),
      fleet.fed(['get', 'pods', '-o', 'json', '--cached']),
      fleet.kubectl(['get', '--raw', '/api/v1/pods'], { env: { KUBECONFIG } }),
      fleet.fed(['diagnose', 'eu-1']),
      hubs(),
    ]);
    for (const { code, stdout } of [live, cached]) {
      expect(code).not.toBe(0);
      expect(JSON.parse(stdout).coverage.clusters).toEqual([
        expect.objectContaining({ name: 'eu-1', reason: 'Unknown' }),
      ]);
    }
    expect(context).toMatchObject({ code: 1, stdout: '' });
    expect(diagnosis.code).not.toBe(0);
    expect(diagnosis.stdout).toMatch(new RegExp(`Broken: hub .*\\n +cause: .*hub replica ${holder.name}\\b`));
    expect(replicaList.code).toBe(3);
    // Only a renewal of its Lease tells a replica that is cut off from one that has died.
    await waitFor(() => fleet.fed(['diagnose', 'eu-1']), {
      until: ({ stdout }) => stdout.includes('Broken: hub (state, ReplicaUnheard)'),
    });

    await Promise.all(peerRelays.map((relay) => relay.heal()));
    await watch.until('the change that was made behind the cut', () =>
      watch.story('eu-1').includes(`ADDED ${metadata.name}`),
    );
    await waitFor(() => fleet.fed(['get', 'pods']), { until: ({ code }) => code === 0 });
    const blame = replicas
      .flatMap((replica) => replica.logs().split('\n'))
      .filter((line) => /"state":"(Offline|TunnelDown|Degraded)"/.test(line))
      .filter((line) => JSON.parse(line).time > since);
    expect(blame).toEqual([]);
  },
);
