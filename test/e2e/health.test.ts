import { afterAll, beforeAll, describe, expect } from 'vitest';
import type { Member } from '../harness/create-member.ts';
import { testWithMemberPool } from '../harness/member-pool.ts';
import { memberClustersPath } from '../harness/paths.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const checkPath = '/api/v1/namespaces/kube-system';
/** The members that tests break. Nobody mends agent or hub, so every fault is also shown to end unaided. */
const breakable = ['us-1', 'us-2', 'us-3', 'us-4'];

let fleet: Fleet;
const test = testWithMemberPool(() => fleet, breakable);

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['eu-1', ...breakable].map((name) => ({ name, controllers: false, intercept: true })),
  });
  await Promise.all(
    [...fleet.members.values()].map((member) => member.createPods({ count: 2, app: member.name })),
  );
});
afterAll(() => fleet?.stop());

const getPods = ({ name }: Member, ...flags: string[]) =>
  fleet.fed(['get', 'pods', '-A', '--max-stale=0', '--clusters', `eu-1,${name}`, ...flags]);

const reach = ({ name }: Member, state: string, reason?: string) =>
  fleet.waitForState(name, state, { reason });

async function expectComplete(member: Member) {
  const { code, stdout } = await getPods(member, '-o', 'json');
  expect(code).toBe(0);
  expect(JSON.parse(stdout).items).toHaveLength(4);
}

async function expectMissing(member: Member, reason: string) {
  const [table, json] = await Promise.all([getPods(member), getPods(member, '-o', 'json')]);
  expect([table.code, json.code]).toEqual([3, 3]);
  expect(table.stdout).toMatch(/^CLUSTER .*\neu-1 .*eu-1-0 .*\neu-1 .*eu-1-1 .*\n$/);
  expect(table.stderr).toContain(`${member.name} is missing (${reason})`);
  const { items, coverage } = JSON.parse(json.stdout);
  expect(items).toHaveLength(2);
  expect(coverage).toMatchObject({
    complete: false,
    clusters: [
      { name: 'eu-1', state: 'fresh', items: 2 },
      { name: member.name, state: 'missing', reason, items: 0 },
    ],
  });
}

/** Every state that the hub has given the member, however brief. Its log may be a moment behind its answers. */
async function loggedStates({ name }: Member) {
  const read = async () => ({
    live: (await fleet.clusterState(name))!.state,
    logged: fleet.hub
      .logs()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .flatMap(({ cluster, state }) => (cluster === name && state) || []),
  });
  return (await waitFor(read, { until: ({ live, logged }) => logged.at(-1) === live })).logged;
}

async function statesDuring(member: Member, during: () => Promise<unknown>) {
  const before = await loggedStates(member);
  await during();
  return (await loggedStates(member)).slice(before.length);
}

/** Waits until the agent has read its API server this often: twice in each interval. */
async function checksPass({ interceptor }: Member, count: number) {
  const checks = () => interceptor.requests.filter(({ pathname }) => pathname === checkPath).length;
  const target = checks() + count;
  await waitFor(() => checks() >= target);
}

/** Logs hold back a line that has come too often, as after earlier faults. Returns where a new agent's log stands. */
async function startLogAnew({ name, agent }: Member) {
  const state = () => fleet.clusterState(name);
  await agent.stop('SIGKILL');
  await waitFor(state, { until: (status) => status?.nodes.length === 0 });
  await agent.start();
  await waitFor(state, { until: (status) => status?.state === 'Ready' && status.roundTripMs !== undefined });
  return agent.logs().length;
}

const stored = ({ name }: Member) => fleet.controlPlane.api.get(`${memberClustersPath}/${name}`);

function expectConditions(member: Member, expected: Record<string, string>) {
  return waitFor(async () => {
    const { conditions } = (await stored(member)).status;
    expect(Object.fromEntries(conditions.map(({ type, status }) => [type, status]))).toEqual(expected);
    return true;
  });
}

describe.concurrent('one path breaks', () => {
  test("a firewall swallows new connections on the tunnel's route alone", async ({ broken }) => {
    broken.relays.tunnel.blockNew('swallow');
    const { message } = await reach(broken, 'Degraded', 'NewConnectionsBlocked');
    expect(message).toContain("the tunnel's route");
    await expectComplete(broken);
  });

  test('the tunnel is cut while the heartbeat lives', async ({ broken }) => {
    const states = await statesDuring(broken, async () => {
      broken.relays.tunnel.refuse();
      // Asked before the verdict is in, the answer still has the true reason.
      await expectMissing(broken, 'TunnelDown');
    });
    expect(states).toEqual(['TunnelDown']);
    const { message } = await reach(broken, 'TunnelDown', 'ConnectionRefused');
    expect(message).toMatch(/refused; check the route/);
    await expectConditions(broken, { Ready: 'False', Heartbeat: 'True', Tunnel: 'False', APIServer: 'True' });

    const { stdout } = await fleet.fed(['clusters', '--clusters', `eu-1,${broken.name}`]);
    expect(stdout).toMatch(/^CLUSTER .*\nus-\d +TunnelDown .*\neu-1 +Ready /);
    const events = () =>
      fleet.kubectl(['events', '--for', `membercluster/${broken.name}`]).then(({ stdout }) => stdout);
    await waitFor(events, { until: (text) => /Warning +TunnelDown .*was Ready/.test(text) });

    await broken.heal();
    const waited = await fleet.kubectl([
      'wait',
      '--for=condition=Ready',
      `membercluster/${broken.name}`,
      '--timeout=60s',
    ]);
    expect(waited.code).toBe(0);
  });

  test('only the heartbeat is cut', async ({ broken }) => {
    broken.relays.heartbeat.refuse();
    await reach(broken, 'Degraded', 'HeartbeatLost');
    await expectComplete(broken);
    await expectConditions(broken, { Ready: 'False', Heartbeat: 'False', Tunnel: 'True', APIServer: 'True' });
  });

  test('the agent cannot reach its API server', async ({ broken }) => {
    const states = await statesDuring(broken, async () => {
      broken.relays.api.refuse();
      await reach(broken, 'APIServerDown', 'ConnectionRefused');
      await expectMissing(broken, 'APIServerDown');
      await expectConditions(broken, {
        Ready: 'False',
        Heartbeat: 'True',
        Tunnel: 'True',
        APIServer: 'False',
      });
      await broken.heal();
      await reach(broken, 'Ready');
    });
    expect(states).toEqual(['APIServerDown', 'Ready']);
  });

  test('the agent is gone', async ({ broken }) => {
    const states = await statesDuring(broken, async () => {
      await broken.agent.stop('SIGKILL');
      await reach(broken, 'Offline');
    });
    expect(states).toEqual(['Offline']);
    await expectMissing(broken, 'Offline');
    await expectConditions(broken, {
      Ready: 'False',
      Heartbeat: 'False',
      Tunnel: 'False',
      APIServer: 'Unknown',
    });
    await broken.agent.start();
  });

  test('tunnel and API server break together', async ({ broken }) => {
    broken.relays.api.refuse();
    broken.relays.tunnel.refuse();
    await reach(broken, 'APIServerDown');
    await expectConditions(broken, {
      Ready: 'False',
      Heartbeat: 'True',
      Tunnel: 'False',
      APIServer: 'False',
    });
    await broken.relays.api.heal();
    await reach(broken, 'TunnelDown');
  });
});

describe.concurrent('health that would lie', () => {
  test('a firewall spares the open connections', async ({ broken }) => {
    for (const relay of Object.values(broken.relays)) relay.blockNew();
    await reach(broken, 'Degraded', 'NewConnectionsBlocked');
    await expectComplete(broken);
  });

  test('the network swallows every byte, with no FIN or RST', async ({ broken }) => {
    const from = await startLogAnew(broken);
    const states = await statesDuring(broken, async () => {
      broken.relays.tunnel.blackHole();
      broken.relays.heartbeat.blackHole();
      // No timeout of its own ends this query.
      const { code, stderr } = await getPods(broken, '--timeout', '1h');
      expect(code).toBe(3);
      expect(stderr).toContain(`${broken.name} is missing (Offline)`);
    });
    expect(states).toEqual(['Offline']);
    await waitFor(() => broken.agent.logs().slice(from).includes('the tunnel fails: nothing arrived'));
  });

  test.for([
    ['hang', 'Timeout', undefined],
    ['are refused', 'Forbidden', 403],
    ['fail', 'Unavailable', 503],
  ] as const)('/readyz is good while reads %s', async ([, reason, status], { broken }) => {
    broken.interceptor.handler = ({ url, forward, fail }) =>
      url.pathname.startsWith('/api') ? status && fail(status, reason) : forward();
    await reach(broken, 'APIServerDown', reason);
    await expectMissing(broken, 'APIServerDown');
  });

  test('the old socket closes after the agent has reconnected', async ({ broken }) => {
    const { tunnel } = broken.relays;
    const from = await startLogAnew(broken);
    tunnel.blackHoleOpen();
    await waitFor(() => broken.agent.logs().slice(from).includes('the tunnel works again'));
    await reach(broken, 'Ready');
    const states = await statesDuring(broken, async () => {
      // Resets the swallowed connection, and leaves the new one.
      await tunnel.heal();
      await checksPass(broken, 4);
    });
    expect(states).toEqual([]);
  });

  test('one failed probe, or a tunnel that is back at once, changes nothing, and nothing is written', async ({
    broken,
  }) => {
    await expectConditions(broken, { Ready: 'True', Heartbeat: 'True', Tunnel: 'True', APIServer: 'True' });
    const version = async () => (await stored(broken)).metadata.resourceVersion;
    const before = await version();
    const states = await statesDuring(broken, async () => {
      // The probe and the agent's own check each have a connection. Each fails once, and then is seen to work.
      const failed = new Set();
      for (const count of [1, 2]) {
        broken.interceptor.handler = ({ url, request, forward, fail }) => {
          if (url.pathname !== checkPath || failed.has(request.socket) || failed.size === count)
            return forward();
          failed.add(request.socket);
          return fail(500, 'InternalError');
        };
        await waitFor(() => failed.size === count);
        await checksPass(broken, 3);
      }
      broken.relays.tunnel.cut();
      await expectComplete(broken);
      await checksPass(broken, 2);
    });
    expect(states).toEqual([]);
    expect(await version()).toBe(before);
  });
});

test('the hub is paused for longer than the detection time', async ({ broken }) => {
  const from = await startLogAnew(broken);
  const states = await statesDuring(broken, async () => {
    fleet.hub.signal('SIGSTOP');
    await waitFor(() => broken.agent.logs().slice(from).includes('the heartbeat fails'));
    fleet.hub.signal('SIGCONT');
    await expectComplete(broken);
    await waitFor(async () => (await fleet.clusterState(broken.name))?.roundTripMs !== undefined);
  });
  expect(states).not.toContain('Offline');
  expect(states).not.toContain('TunnelDown');
});

test('agent and hub stop cleanly on SIGTERM', async ({ broken }) => {
  expect(await broken.agent.stop()).toBe(0);
  expect(await fleet.hub.stop()).toBe(0);
  await Promise.all([fleet.hub.start(), broken.agent.start()]);
});
