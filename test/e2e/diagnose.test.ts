import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { testWithMemberPool } from '../harness/member-pool.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import {
  diagnose,
  faults,
  preload,
  proxyPassword,
  type Rig,
  startRig,
  useProxy,
} from './support/diagnosed-faults.ts';

const names = ['eu-1', 'eu-2', 'us-1', 'us-2'];

let rig: Rig;
let fleet: Fleet;
const test = testWithMemberPool(() => fleet, names);

beforeAll(async () => {
  rig = await startRig(names, ['--interval', '1s']);
  ({ fleet } = rig);
});
afterAll(() => fleet?.stop());

const idsWith = (checks, wanted) => checks.filter(({ status }) => status === wanted).map(({ id }) => id);

describe('a healthy fleet', () => {
  test.concurrent('every check passes, and the live tunnel stays', async () => {
    const member = fleet.member('eu-1');
    const first = await diagnose(fleet, member);
    expect(first.verdicts).toEqual([]);
    expect(first.code).toBe(0);
    expect(idsWith(first.checks, 'skip')).toEqual(['dial-proxy']);
    expect(Object.keys(first.checks[0])).toEqual(
      expect.arrayContaining(['id', 'status', 'reason', 'message', 'remedy', 'durationMs']),
    );
    const { stdout } = await fleet.fed(['diagnose', 'eu-1']);
    expect(stdout).toContain('you ✓ ── control plane ✓ ── hub ✓ ── tunnel ✓ ── agent ✓ ── API server ✓');
    expect(stdout).toContain('the tunnel was not cut');
  });

  test.concurrent('a user who may not see a cluster cannot diagnose it', async () => {
    const { stdout: rbac } = await fleet.fed(['grant', '--user', 'alice', '--clusters', 'us-1']);
    await fleet.kubectl(['apply', '-f', '-'], { stdin: rbac });
    const as = (user, ...args) => fleet.fed(['diagnose', ...args, '-o', 'json'], { user });
    const all = await waitFor(() => as('alice'), { until: ({ code }) => code === 0 });
    expect(JSON.parse(all.stdout)).toMatchObject({ clusters: [{ name: 'us-1' }], hidden: 3 });
    const [named, withoutRights] = await Promise.all([as('alice', 'eu-2'), as('bob')]);
    expect(named).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('may not see') });
    expect(withoutRights.code).toBe(4);
    expect(JSON.parse(withoutRights.stdout).clusters[0].checks.at(-1)).toMatchObject({
      hop: 'you',
      reason: 'Forbidden',
    });
  });

  test.concurrent('contexts are checked hop by hop, through a proxy too', async () => {
    const config = parse(readFileSync(fleet.kubeconfig, 'utf8'));
    const { cluster } = config.clusters.find(({ name }) => name === 'us-2');
    const via = (password) => ({ 'proxy-url': `http://fed:${password}@127.0.0.1:${rig.ports.proxy}` });
    const variants = {
      'x-good': via(proxyPassword),
      'x-host': { server: 'https://api.invalid' },
      'x-proxy': via(`${proxyPassword}-old`),
      'x-tls': { server: `https://localhost:${rig.ports.untrusted}` },
    };
    for (const [name, change] of Object.entries(variants)) {
      config.clusters.push({ name, cluster: { ...cluster, ...change } });
      config.contexts.push({ name, context: { cluster: name, user: 'us-2' } });
    }
    const env = {
      KUBECONFIG: fleet.sandbox.write('variants.kubeconfig', stringify(config)),
      NODE_OPTIONS: preload('unknown-hosts.js'),
    };
    const { code, stdout, stderr } = await fleet.fed(['diagnose', '--contexts', 'x-*', '-o', 'json'], {
      env,
    });
    const { clusters } = JSON.parse(stdout);
    const failures = clusters.map(({ checks }) =>
      checks.filter(({ status }) => status === 'fail').map(({ hop, id, reason }) => `${hop} ${id} ${reason}`),
    );
    expect(failures).toEqual([
      [],
      ['network dial-dns UnknownHost'],
      ['proxy dial-proxy ProxyRefused'],
      ['network dial-tls UntrustedCertificate'],
    ]);
    expect(idsWith(clusters[0].checks, 'pass')).toEqual(
      expect.arrayContaining(['dial-proxy', 'login', 'api-read', 'api-watch']),
    );
    expect(code).toBe(4);
    expect(stdout + stderr).not.toContain(proxyPassword);
  });
});

describe('faults', () => {
  test.concurrent('a balancer cuts every connection at a fixed period', async ({ broken }) => {
    const timer = setInterval(() => broken.relays.tunnel.cut(), 2500);
    try {
      const hasRhythm = ({ verdicts }) => verdicts.includes('warn tunnel stability PeriodicCuts');
      const { causes } = await waitFor(() => diagnose(fleet, broken), { until: hasRhythm, intervalMs: 2000 });
      expect(causes.at(-1).message).toMatch(/cut about every [23]s/);
    } finally {
      clearInterval(timer);
    }
  });

  for (const { name, verdict, inPod, inject } of faults) {
    test.concurrent(`${name}: ${verdict}`, async ({ broken }) => {
      const undo = await inject(broken, rig);
      try {
        const { code, verdicts, causes, stdout, stderr } = await diagnose(fleet, broken, inPod);
        expect(verdicts[0]).toBe(verdict);
        expect(verdicts.filter((found) => found.startsWith('fail') && !inPod).slice(1)).toEqual([]);
        expect(causes[0].remedy).not.toBe('');
        expect(code).toBe(verdict.startsWith('fail') ? 4 : 0);
        expect(stdout + stderr).not.toContain(proxyPassword);
      } finally {
        await undo?.();
      }
    });
  }

  test.concurrent('in the pod, the way to the hub goes through the proxy', async ({ broken }) => {
    const undo = await useProxy(broken, rig, proxyPassword);
    const { code, checks, stdout } = await diagnose(fleet, broken, true).finally(undo);
    expect(idsWith(checks, 'skip')).toEqual(['dial-dns', 'dial-tcp']);
    expect(code).toBe(0);
    expect(stdout).not.toContain(proxyPassword);
  });
});

describe('with no hub', () => {
  test('the plugin and the agent still say why', async () => {
    await fleet.hub.stop();
    const member = fleet.member('eu-1');
    const [down, absent, inPod] = await Promise.all([
      diagnose(fleet, member),
      fleet.fed(['diagnose', '--context', 'eu-2']),
      diagnose(fleet, member, true),
    ]);
    expect(down).toMatchObject({ code: 4, verdicts: ['fail hub api-service HubDown'] });
    expect(absent).toMatchObject({
      code: 4,
      stdout: expect.stringMatching(/^The way to the hub .*Broken: hub \(api-service, HubNotInstalled\)/s),
    });
    expect(inPod.code).toBe(4);
    expect(idsWith(inPod.checks, 'pass')).toEqual(expect.arrayContaining(['api-read', 'api-watch', 'rbac']));
  });
});
