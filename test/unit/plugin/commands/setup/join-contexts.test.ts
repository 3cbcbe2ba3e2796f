/** A whole fleet, which real API servers would be too heavy for. test/stress/join.test.ts has those. */
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runJoinContexts } from '../../../../../plugin/commands/setup/join-contexts.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import { version } from '../../../../../shared/base/version.ts';

const readyPod = { metadata: { name: 'a' }, status: { conditions: [{ type: 'Ready', status: 'True' }] } };

/** Joins `prod-*` on one server, where each context has a path. An agent is there as soon as it is applied. */
async function joinAll(contexts: string[], excludeClusters?: string[]) {
  const settingUp = new Set<string>();
  const seen = { mostAtOnce: 0, enrolmentLists: 0, installed: new Set<string>(), stdout: '' };

  function answerAsHub(method: string, path: string): object | undefined {
    if (method === 'POST') return {};
    if (path.endsWith('/configmaps/fed-hub')) return { data: { image: 'a:1', hubUrl: 'https://hub.test' } };
    if (path.endsWith('/configmaps/fed-hub-ca')) return { data: { 'ca.crt': rootCertificates[0] } };
    if (path.endsWith('/version')) return { version };
    if (path.endsWith('/v1/clusters'))
      return { items: [{ status: { state: 'Ready', agentVersion: version } }] };
    if (!path.endsWith('/secrets')) return undefined;
    seen.enrolmentLists++;
    return { metadata: {}, items: [] };
  }

  function answerAsMember(context: string, method: string, path: string): object | undefined {
    if (method === 'POST') return { status: { allowed: true } };
    if (method === 'PATCH') {
      seen.mostAtOnce = Math.max(seen.mostAtOnce, settingUp.add(context).size);
      if (path.includes('/daemonsets/')) settingUp.delete(context);
      seen.installed.add(context);
      return {};
    }
    if (path.endsWith('/kube-system')) return { metadata: { uid: context.replace('-copy', '') } };
    if (path.endsWith('/leases')) return { items: [{ spec: { renewTime: context } }] };
    if (/(rolebindings|controllerrevisions)$/.test(path)) return { items: [] };
    if (path.endsWith('/pods')) return { metadata: {}, items: [readyPod] };
    if (!path.includes('/daemonsets/')) return undefined;
    return {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { generation: 1 },
      status: { observedGeneration: 1 },
    };
  }

  const server = createServer((request, response) => {
    request.resume();
    const { pathname } = new URL(request.url!, 'http://127.0.0.1');
    const context = pathname.split('/')[1];
    if (context.endsWith('-down')) return void request.socket.destroy();
    const body =
      context === 'hub'
        ? answerAsHub(request.method!, pathname)
        : answerAsMember(context, request.method!, pathname);
    response.writeHead(body ? 200 : 404).end(JSON.stringify(body ?? { kind: 'Status', reason: 'NotFound' }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'join-contexts-'));
  const write = vi.spyOn(process.stdout, 'write').mockImplementation((chunk, done) => {
    seen.stdout += String(chunk);
    (done as unknown as () => void)();
    return true;
  });
  onTestFinished(() => {
    write.mockRestore();
    server.close();
    rmSync(dir, { recursive: true });
  });

  const names = ['hub', ...contexts];
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const kubeconfig = join(dir, 'config');
  const clusters = names.map((name) => ({ name, cluster: { server: `${origin}/${name}` } }));
  writeFileSync(
    kubeconfig,
    JSON.stringify({ clusters, contexts: names.map((name) => ({ name, context: { cluster: name } })) }),
  );
  const outcome = await runJoinContexts(
    { kubeconfig, context: 'hub', contexts: ['prod-*'], excludeClusters },
    [],
  );
  return { ...seen, ...conclude(outcome) };
}

test('200 members are set up a few at a time, and those that are down are named', async () => {
  const contexts = Array.from({ length: 200 }, (_, index) => `prod-${index}${index % 10 ? '' : '-down'}`);
  const { code, lines, stdout, installed, mostAtOnce, enrolmentLists } = await joinAll(contexts);
  expect([code, lines.at(-1)]).toEqual([3, expect.stringContaining('180 of 200 clusters done')]);
  expect(stdout.match(/ Joined /g)).toHaveLength(180);
  expect(stdout.match(/-down .* Failed .* Unreachable: /g)).toHaveLength(20);
  expect([installed.size, enrolmentLists]).toEqual([180, 1]);
  expect(mostAtOnce).toBeGreaterThan(1);
  expect(mostAtOnce).toBeLessThanOrEqual(16);
});

test('a cluster that is excluded by its name in the fleet is left alone', async () => {
  const { code, installed, stdout } = await joinAll(['prod-eu_1', 'prod-us_1'], ['prod-eu-1']);
  expect([code, [...installed]]).toEqual([0, ['prod-us_1']]);
  expect(stdout).not.toContain('prod-eu');
  await expect(joinAll(['prod-eu_1'], ['prod-eu-1'])).rejects.toMatchObject({ code: 'Usage' });
});

test('a restored copy is not taken for an alias of its original', async () => {
  const { code, stdout, installed } = await joinAll(['prod-1', 'prod-1-copy']);
  expect([code, installed.size]).toEqual([3, 1]);
  expect(stdout).toMatch(/Failed .* ClonedCluster: /);
});
