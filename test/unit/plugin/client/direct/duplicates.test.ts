import { delimiter } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { openFleet } from '../../../../../plugin/client/open-fleet.ts';
import { outcomeOfAnswer } from '../../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { evaluateGates } from '../../../../../plugin/commands/get/gates.ts';
import { startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';

const lab = await startKubeconfigLab();
const query: FleetQuery = {
  targets: [{ resource: 'pods', names: [] }],
  table: false,
  detail: 'identity',
  timeoutMs: 10_000,
};

/** What a cluster shows to one user. A field that is absent is forbidden. */
interface View {
  uid?: string;
  /** When its API server renewed its Lease. `late` is a renewal between the first read and the second. */
  renewed?: string;
  flowSchema?: string;
  /** The version of its one pod. */
  pod?: string;
}

let lateReads = 0;

/** The token is the view, so that one server can front many clusters, as a gateway that routes by login does. */
const serve = () =>
  lab.serve(({ url, headers }, response) => {
    const { uid, renewed, flowSchema, pod } = JSON.parse(atob(headers.authorization!.slice(7))) as View;
    if (url!.includes('watch=')) return response.writeHead(403).end();
    const items = [{ metadata: { name: 'web', uid: 'web', resourceVersion: pod } }];
    const body = url!.includes('/leases')
      ? renewed && { items: [{ spec: { renewTime: renewed === 'late' && lateReads++ > 0 ? 'p' : renewed } }] }
      : url!.endsWith('/kube-system')
        ? uid && { metadata: { uid } }
        : pod && { metadata: { resourceVersion: pod }, items };
    response.writeHead(body ? 200 : 403, flowSchema ? { 'x-kubernetes-pf-flowschema-uid': flowSchema } : {});
    response.end(JSON.stringify(body ?? { kind: 'Status', code: 403, message: 'forbidden' }));
  });
const [one, two] = [await serve(), await serve()];

/** Each context has a server and a view, and by default entries of its own name. */
function config(contexts: Record<string, [server: string, view: View, entry?: string]>) {
  const all = Object.entries(contexts).map(([name, [server, view, entry = name]]) => ({
    name,
    server,
    view,
    entry,
  }));
  const entries = all.filter(({ entry }, index) => all.findIndex((other) => other.entry === entry) === index);
  return {
    clusters: entries.map(({ entry, server }) => ({
      name: entry,
      cluster: { server, 'certificate-authority': lab.authority.certFile },
    })),
    users: entries.map(({ entry, view }) => ({ name: entry, user: { token: btoa(JSON.stringify(view)) } })),
    contexts: all.map(({ name, entry }) => ({ name, context: { cluster: entry, user: entry } })),
  };
}

let stderr = '';
beforeEach(() => {
  stderr = '';
  const spy = vi
    .spyOn(process.stderr, 'write')
    .mockImplementation((text) => Boolean((stderr += String(text))));
  return () => spy.mockRestore();
});

function open(configs: object[], flags: Parameters<typeof openFleet>[0] = {}) {
  vi.stubEnv('KUBECONFIG', configs.map((each) => lab.save(each)).join(delimiter));
  onTestFinished(() => void vi.unstubAllEnvs());
  return openFleet({ contexts: ['*'], ...flags });
}

async function read(configs: object[], flags?: Parameters<typeof openFleet>[0]) {
  await using fleet = await open(configs, flags);
  const answer = await fleet.list(query);
  const entries = answer.clusters.map(({ coverage: { name, state, aliases, sameAs } }) =>
    [
      name.replace(/@\/.*/, '@FILE'),
      state === 'missing' && '!',
      aliases && `+${aliases.join('+')}`,
      sameAs && `=${sameAs}`,
    ]
      .filter(Boolean)
      .join(''),
  );
  const checks = evaluateGates(answer, query, { gates: { minClusters: 2 }, hasUndecided: false });
  const gate = conclude(outcomeOfAnswer(answer, query, { checks }));
  return { coverage: entries.join(' '), gate: gate.code, lines: gate.lines.join('\n') };
}

const admin: View = { uid: 'x', renewed: 'p', flowSchema: 'exempt', pod: '1' };
const tenant: View = { flowSchema: 'default', pod: '1' };

test.each<[string, Parameters<typeof config>[0], coverage: string, gate: number]>([
  ['the same entries', { a: [one, tenant, 'e'], b: [one, tenant, 'e'] }, 'a+b', 4],
  ['one server, spelt in two ways', { a: [one, admin], b: [`${one}/`, { uid: 'x', pod: '2' }] }, 'a+b', 4],
  ['one server and two tenants', { a: [one, tenant], b: [one, { ...tenant, pod: '2' }] }, 'a+b', 4],
  ['one server, an admin and a tenant', { a: [one, admin], b: [one, tenant] }, 'a+b', 4],
  ['one server and a user who is refused', { a: [one, {}], b: [one, admin] }, 'a! b', 3],
  ['two addresses', { a: [one, admin], b: [two, { ...admin, pod: '2' }] }, 'a+b', 4],
  ['two addresses and a renewal', { a: [one, admin], b: [two, { ...admin, renewed: 'late' }] }, 'a+b', 4],
  ['two addresses and tenants', { a: [one, tenant], b: [two, tenant] }, 'a+b', 4],
  ['a restored copy', { a: [one, admin], b: [two, { ...admin, renewed: 'q' }] }, 'a b', 0],
  ['what may be a restored copy', { a: [one, admin], b: [two, { uid: 'x', pod: '2' }] }, 'a b=a', 4],
  ['a gateway that routes by login', { a: [one, admin], b: [one, { ...admin, uid: 'y' }] }, 'a b', 0],
  ['what may be such a gateway', { a: [one, admin], b: [one, { ...tenant, pod: '2' }] }, 'a b=a', 4],
  ['a gateway that routes by path', { a: [`${one}/a`, tenant], b: [`${one}/b`, tenant] }, 'a b', 0],
])('two contexts with %s', async (_, contexts, coverage, gate) => {
  expect(await read([config(contexts)])).toMatchObject({ coverage, gate });
  expect(stderr).toMatch(/[+=]/.test(coverage) ? /^warning: b .* a\b.* once.*\n$/ : /^$/);
});

test('a repeated list, as for logs, keeps its choice and warns once', async () => {
  await using fleet = await open([config({ a: [one, admin], b: [two, admin] })]);
  for (const { clusters } of [await fleet.list(query), await fleet.list(query)])
    expect(clusters.map(({ coverage }) => coverage)).toMatchObject([{ name: 'a', aliases: ['b'] }]);
  expect(stderr).toBe('warning: b reaches the same cluster as a, so it counts once, as a\n');
});

test("a watch delivers each cluster's rows once", async () => {
  await using fleet = await open([
    config({ a: [one, admin], b: [two, admin], c: [two, { ...admin, uid: 'y' }] }),
  ]);
  const listed = new Set<string>();
  let selected: string[] = [];
  for await (const event of fleet.watch({ ...query, detail: 'metadata' }, () => ({
    clusters: [],
    resources: [],
  }))) {
    if (event.type === 'chunk') listed.add(event.cluster);
    if (event.type === 'selected') selected = event.clusters.map(({ name }) => name);
    if (selected.length === 2 && selected.every((name) => listed.has(name))) break;
  }
  expect([...listed].sort()).toEqual([expect.stringMatching(/^[ab]$/), 'c']);
  expect(stderr).toMatch(/^warning: [ab] reaches the same cluster as [ab]/);
});

const other = { ...admin, uid: 'y' };

test('a context whose cluster entry is shadowed is missing, even when it is selected alone', async () => {
  const files = [config({ a: [one, admin, 'kubernetes'] }), config({ b: [two, other, 'kubernetes'] })];
  expect(await read(files)).toMatchObject({
    coverage: 'a b!',
    gate: 3,
    lines: expect.stringContaining('is shadowed'),
  });
  expect(await read(files, { contexts: ['b'] })).toMatchObject({ coverage: 'b!', gate: 1 });
});

test('a context that is shadowed whole is missing under a pattern, and a warning under its name', async () => {
  const files = [config({ default: [one, admin] }), config({ default: [two, other] })];
  expect(await read(files)).toMatchObject({ coverage: 'default default@FILE!', gate: 3 });
  expect((await read(files, { excludeClusters: ['default@*'] })).coverage).toBe('default');
  expect(stderr).toBe('');
  expect((await read(files, { contexts: ['default'] })).coverage).toBe('default');
  expect(stderr).toMatch(/^warning: the context "default" in .* is shadowed/);
});

test('a file that repeats an entry, or overrides one on purpose, shadows no cluster', async () => {
  const base = config({ a: [one, admin] });
  const { clusters } = config({ a: [two, admin] });
  expect((await read([base, config({ a: [`${one}/`, admin] })])).coverage).toBe('a');
  expect((await read([{ clusters }, base])).coverage).toBe('a');
  expect(stderr).toBe('');
});
