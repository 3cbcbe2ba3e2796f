import { afterAll, beforeAll, expect, test } from 'vitest';
import { agentPaths } from '../../shared/tunnel/messages.ts';
import { type Authority, createAuthority } from '../harness/authority.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { startGate } from './support/start-gate.ts';
import { passTo, startNginx, upgradeHeaders } from './support/start-nginx.ts';
import { startProgram } from './support/start-program.ts';

let fleet: Fleet;
/** An ingress's, which the hub knows nothing of. */
let authority: Authority;

beforeAll(async () => {
  fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  authority = await createAuthority(fleet.sandbox, 'public');
});
afterAll(() => fleet?.stop());

const addCluster = (name: string) => fleet.addCluster({ name, controllers: false });

async function join(name: string, hubUrl: string, ...flags: string[]) {
  const result = await fleet.fed([
    'join',
    name,
    '--member-context',
    name,
    '--interval=1s',
    '--hub-url',
    hubUrl,
    ...flags,
  ]);
  outputOf(result, `join ${name}`);
  return result;
}

async function expectServes(name: string) {
  await fleet.waitForState(name, 'Ready');
  const result = await fleet.fed(['get', 'namespaces', '--max-stale=0', '--clusters', name]);
  expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('kube-system') });
}

async function diagnose(name: string) {
  const result = await fleet.fed(['diagnose', name, '-o', 'json']);
  expect(result).toMatchObject({ stdout: expect.stringContaining('checks') });
  const [{ checks }] = JSON.parse(result.stdout).clusters;
  return { ...result, checks, failed: checks.filter(({ status }) => status === 'fail') };
}

test.concurrent('nginx terminates TLS, and then loses its Upgrade headers', async () => {
  const member = await addCluster('ingress');
  const port = await reservePort(fleet.sandbox);
  const plain = passTo(fleet.hub.agentPort);
  const identity = await authority.issue('ingress');
  const nginx = await startNginx(fleet.sandbox, {
    host: '127.0.0.1',
    port,
    identity,
    location: plain + upgradeHeaders,
  });
  await join('ingress', `https://localhost:${port}`, '--hub-ca', authority.certFile);
  await member.startAgent();
  await expectServes('ingress');

  await nginx.restartWith(plain);
  await fleet.waitForState('ingress', 'TunnelDown', { reason: 'UpgradeRefused' });
  const { code, failed } = await diagnose('ingress');
  expect(failed).toMatchObject([
    { id: 'dial-upgrade', reason: 'UpgradeRefused', remedy: expect.stringContaining('Upgrade') },
    { id: 'round-trip', reason: 'TunnelDown' },
  ]);
  expect(code).toBe(4);

  await nginx.restartWith(plain + upgradeHeaders);
  await expectServes('ingress');
});

test.concurrent('tinyproxy with a password is the only way to the hub', async () => {
  const { sandbox } = fleet;
  const member = await addCluster('proxied');
  const gate = await startGate(sandbox, { host: '127.0.0.1', from: '127.0.0.2', to: fleet.hub.agentPort });
  const port = await reservePort(sandbox);
  const settings = [
    'Listen 127.0.0.1',
    `Port ${port}`,
    'Bind 127.0.0.2',
    `ConnectPort ${gate.port}`,
    'BasicAuth fed right-s3cret',
    'LogLevel Connect',
    'Timeout 60',
  ];
  const args = ['-d', '-c', sandbox.write('tinyproxy.conf', `${settings.join('\n')}\n`)];
  const proxy = await startProgram(
    sandbox,
    { name: 'tinyproxy', command: 'tinyproxy', args },
    { host: '127.0.0.1', port },
  );
  const joinWith = (password: string) =>
    join(
      'proxied',
      `https://127.0.0.1:${gate.port}`,
      `--https-proxy=http://fed:${password}@127.0.0.1:${port}`,
    );

  const first = await joinWith('right-s3cret');
  const agent = await member.startAgent();
  await expectServes('proxied');
  const diagnosis = await diagnose('proxied');
  expect(diagnosis).toMatchObject({ code: 0, failed: [] });
  const shown = await Promise.all([
    fleet.fed(['diagnose', 'proxied']),
    fleet.fed(['clusters', '-o', 'json']),
    fleet.kubectl(['get', 'memberclusters,events', '-o', 'json']),
  ]);

  // tinyproxy refuses a wrong password with 401, where other proxies send 407.
  const second = await joinWith('wrong-s3cret');
  await agent.restart();
  for (const activity of ['the heartbeat', 'the tunnel']) {
    await waitFor(() => agent.logs(), {
      until: (logs) => logs.includes(`"activity":"${activity}","reason":"ProxyRefused"`),
      timeoutMs: 20_000,
    });
  }

  expect(gate.refused).toBe(0);
  const targets = [...proxy.logs().matchAll(/Request \(.*?\): (\S+ \S+)/g)].map(([, target]) => target);
  expect(new Set(targets)).toEqual(new Set([`CONNECT 127.0.0.1:${gate.port}`]));
  expect(member.relays.api.accepted).toBeGreaterThan(0);
  const printed = JSON.stringify([first, second, diagnosis, shown, agent.logs(), fleet.hub.logs()]);
  for (const secret of ['s3cret', btoa('fed:right-s3cret'), btoa('fed:wrong-s3cret')])
    expect(printed).not.toContain(secret);
});

test.concurrent("the hub and the member's API server are at IPv6 addresses", async () => {
  const member = await addCluster('ipv6');
  const [hub, api] = await Promise.all(
    [fleet.hub.agentPort, member.port].map((to) =>
      startGate(fleet.sandbox, { host: '::1', from: '::1', to }),
    ),
  );
  await join('ipv6', `https://[::1]:${hub.port}`);
  const { path } = await member.serviceAccountKubeconfig('fed-agent', 'fed-member', {
    server: `https://[::1]:${api.port}`,
  });
  const metrics = `[::1]:${await reservePort(fleet.sandbox)}`;
  await member.startAgent({ args: [`--kubeconfig=${path}`, `--metrics-listen=${metrics}`] });
  await expectServes('ipv6');
  expect(api.passed).toBeGreaterThan(0);
  expect(await (await fetch(`http://${metrics}/metrics`)).text()).toContain('fed_agent_tunnel_up 1');
  expect(await diagnose('ipv6')).toMatchObject({ code: 0, failed: [] });
});

test.concurrent(
  'a balancer answers 502, then 401, then a page, and recovers at another address',
  async () => {
    const { sandbox } = fleet;
    const member = await addCluster('balanced');
    const port = await reservePort(sandbox);
    const identity = await authority.issue('balancer', { hosts: ['hub.test'] });
    const working = { port, identity, location: passTo(fleet.hub.agentPort) + upgradeHeaders };
    const old = await startNginx(sandbox, { ...working, host: '127.0.0.1' });
    await join('balanced', `https://hub.test:${port}`, '--hub-ca', authority.certFile);
    const { pid } = await member.startAgent({
      nodeOptions: [`--import=${new URL('support/moving-name.js', import.meta.url).href}`],
      env: { HUB_ADDRESS_FILE: sandbox.write('hub-address', '127.0.0.1') },
    });
    await fleet.waitForState('balanced', 'Ready');

    for (const [status, body] of [[502], [401], [200, '"<html>Down for maintenance</html>"']]) {
      await old.restartWith(`default_type text/html; return ${status} ${body ?? ''};`);
      const from = old.requests().length - 1;
      await waitFor(() => old.requests().slice(from), {
        until: (seen) =>
          [agentPaths.heartbeat, agentPaths.tunnel].every((path) => seen.includes(`${status} ${path}`)),
      });
    }
    await fleet.waitForState('balanced', 'Offline');

    // The old address goes on serving its page, so a connection that is kept alive would never leave it.
    await startNginx(sandbox, { ...working, host: '127.0.0.3' });
    sandbox.write('hub-address', '127.0.0.3');
    await expectServes('balanced');
    expect(member.agent.pid).toBe(pid);
  },
);
