import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { parseJson } from '../../shared/base/json.ts';
import { version } from '../../shared/base/version.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { definitionsPath } from '../harness/paths.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf, type RunResult } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { addWidgets, breakAggregatedApi, fillMember, hostileNotes } from './support/get-fixtures.ts';
import { readTables } from './support/read-tables.ts';
import { startWatch } from './support/start-watch.ts';

const names = ['eu-1', 'eu-2', 'us-1'];
const otherColumns = [
  { name: 'Note', type: 'string', jsonPath: '.spec.note' },
  { name: 'Owner', type: 'string', jsonPath: '.metadata.namespace' },
];
/** us-1 runs an older Kubernetes, and eu-2 has an aggregated API that is down. */
let fleet: Fleet;

const fed = (line: string, options?: Parameters<Fleet['fed']>[1]) => fleet.fed(line.split(' '), options);
const fedOutput = async (line: string) => outputOf(await fed(line), line);
const directly = async (name: string, line: string) =>
  outputOf(await fleet.member(name).kubectl(line.split(' ')), line);
const clustersIn = (stdout: string) => [...new Set(readTables(stdout).map((row) => row[0]![1]))];

function expectOneLine(result: RunResult, code: number, pattern: RegExp) {
  expect(result).toEqual({ code, stdout: '', stderr: expect.stringMatching(/^error: [^\n]+\n$/) });
  expect(result.stderr).toMatch(pattern);
}

beforeAll(async () => {
  const joinFlags = ['--read-groups', 'example.com'];
  const members = names.map((name) => ({
    name,
    controllers: false,
    joinFlags,
    version: name === 'us-1' ? '1.29' : undefined,
    labels: { env: name === 'eu-2' ? 'test' : 'prod' },
  }));
  fleet = await startFleet({ members, controlPlane: { controllers: false } });
  await Promise.all(names.map((name, index) => fillMember(fleet.member(name), index)));
  await Promise.all([
    addWidgets(fleet.member('eu-1')),
    addWidgets(fleet.member('eu-2')),
    fleet.member('eu-1').createPods({ namespace: 'digits', first: 9, count: 2, status: 'Pending' }),
    fleet.member('us-1').createPods({ namespace: 'many', count: 510, status: 'Pending' }),
    addWidgets(fleet.member('eu-1'), undefined, { kind: 'Gadget' }),
    addWidgets(fleet.member('us-1'), otherColumns, { kind: 'Gadget', version: 'v1beta1' }),
  ]);
  await breakAggregatedApi(fleet.member('eu-2'));
});
afterEach(() => fleet.heal());
afterAll(() => fleet?.stop());

describe.concurrent("the clusters' labels", () => {
  const wordsOf = (table: string) =>
    table
      .trimEnd()
      .split('\n')
      .map((line) => line.split(/ +/).join(' '));

  test('are columns that --where can read, also beside a cluster that has not joined', async () => {
    const { code, stdout } = await fed(
      'get ns shop --cluster-label-columns env --where ENV=prod --clusters eu-*,us-1,gone',
    );
    expect(code).toBe(3);
    expect(wordsOf(stdout).map((line) => line.split(' ', 3).join(' '))).toEqual([
      'CLUSTER ENV NAME',
      'eu-1 prod shop',
      'us-1 prod shop',
    ]);
  });

  test('split the counts of --group-by', async () => {
    expect(
      wordsOf(await fedOutput('get pods -n digits --group-by .status.phase --cluster-label-columns env')),
    ).toEqual([
      'ENV VALUE COUNT CLUSTERS',
      'prod Pending 2 eu-1',
      'prod <absent> 0 us-1',
      'test <absent> 0 eu-2',
    ]);
  });

  test('choose and describe the rows of clusters', async () => {
    expect(await fedOutput('clusters -L env --where ENV=prod --where RTT<60000ms -o name')).toBe(
      'eu-1\nus-1\n',
    );
    expect(await fedOutput('clusters eu-2 -L env --no-headers')).toMatch(/^eu-2 +Ready .* test\n$/);
    expect(await fedOutput('clusters us-1 --contexts * -o name')).toBe('us-1\n');
    expect(await fed('clusters --unhealthy')).toEqual({
      code: 0,
      stdout: '',
      stderr: 'None to show of 3 clusters: 3 Ready\n',
    });
  });

  test.each([
    ['get ns --cluster-label-columns evn', 2, /no cluster has the label "evn"/],
    ['get ns --cluster-label-columns env -o json', 2, /is for tables/],
    ['get ns --cluster-label-columns env --contexts eu-1', 2, /contexts have no labels/],
    ['clusters --where STATE=Ofline', 2, /Offline/],
    ['clusters eu-3', 1, /eu-3/],
  ])('%s is refused', async (line, code, pattern) => expectOneLine(await fed(line), code, pattern));
});

describe.concurrent("kubectl's habits", () => {
  const routes = ['', ' --contexts eu-1,eu-2,us-1'];

  test.each([
    'get pods -n shop --no-headers --sort-by {.spec.containers[].name} -o custom-columns=:metadata.name',
    'get pods -n shop -o jsonpath-as-json={.items[*].spec.containers[].ports}',
    'get pods -n shop -o go-template={{range.items}}{{.metadata.name}}{{$.kind}}{{end}}',
    'get deploy web -n shop --template {{.spec.replicas}}',
    'get deploy web -n shop --subresource scale -o jsonpath={.kind}{.spec}{.status}',
  ])('%s prints what kubectl does', async (line) => {
    const theirs = await directly('eu-1', line);
    expect(theirs).not.toBe('');
    expect(await fedOutput(`${line} --clusters eu-1`)).toBe(theirs);
  });

  test.each(routes)('each name is read in its own cluster%s', async (route) => {
    const printed = 'eu-1\tpod/web-0\nus-1\tpod/web-1\n';
    expect(await fedOutput(`get pod web-0@eu-1 web-1@us-1 -n shop -o name${route}`)).toBe(printed);
    expect(await fedOutput(`get ${printed.trim().replaceAll(/\s/g, ' ')} -n shop -o name${route}`)).toBe(
      printed,
    );
    expectOneLine(await fed(`get pod web-0@eu-1 -n shop --exclude-clusters eu-1${route}`), 2, /not among/);
    using watch = startWatch(
      fleet,
      `watch pod web-0@eu-1 web-1@us-1 -n shop --template {{.metadata.name}}${route}`,
    );
    await watch.until('both pods', () => watch.lines.length >= 2);
    expect(watch.lines.toSorted()).toEqual(['web-0', 'web-1']);
  });

  test('an @ that is part of a name stays there', async () => {
    await Promise.all(
      [
        ['us-1', 'ann@eu-1'],
        ['eu-1', 'ann'],
        ['eu-1', 'bob'],
        ['us-1', 'bob'],
      ].map(([cluster, name]) =>
        directly(cluster!, `create role ${name} -n shop --verb get --resource pods`),
      ),
    );
    expect(await fedOutput('get role ann@eu-1 bob@eu-1 -n shop -o name --contexts eu-1,us-1')).toBe(
      'eu-1\trole.rbac.authorization.k8s.io/bob\nus-1\trole.rbac.authorization.k8s.io/ann@eu-1\n',
    );
  });

  test.each(routes)(
    'a subresource has its own columns, and one that is lacking is no success%s',
    async (route) => {
      const line = 'get deploy/web -n shop --subresource scale';
      const rows = readTables(await fedOutput(line + route));
      expect(rows.map((row) => row[0]![1])).toEqual(names);
      expect([rows[0]!.slice(1)]).toEqual(readTables(await directly('eu-1', line)));
      // The member lets the fleet get any subresource of a widget, and few of a pod.
      const lacking = await Promise.all(
        ['widget/big', 'pod/web-0'].map((name) =>
          fed(`get ${name}@eu-1 -n shop --subresource scale${route}`),
        ),
      );
      for (const result of lacking) expectOneLine(result, 2, /has no subresource "scale"/);
    },
  );

  test('a subresource needs a right of its own', async () => {
    const grant = await fedOutput('grant --user dave');
    const stdin = grant.replace('"*"', 'deployments.apps');
    expect(stdin).not.toBe(grant);
    outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'kubectl apply');
    await waitFor(() => fedOutput('get deploy/web@eu-1 -n shop --as dave'));
    expect(await fed('get deploy/web@eu-1 -n shop --as dave --subresource scale')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/Forbidden.*deployments\.apps\/scale/),
    });
  });

  test.each([
    ['get deploy --subresource scale', /needs the name/],
    ['get deploy/web --subresource scale --cached', /remembers no subresource/],
    ['get deploy/web --subresource scale -w', /does not go with a watch/],
    ['watch pods --template {{nope}}', /"nope" not defined/],
  ])('%s is refused', async (line, pattern) => expectOneLine(await fed(line), 2, pattern));
});

describe('the answer is what kubectl prints in each member', () => {
  test.concurrent.each([
    ['get pods -A', names],
    ['get po -nshop -owide -lapp=web', names],
    ['get pods -A --field-selector spec.nodeName=node-1', names],
    ['get deploy -n shop -o wide', names],
    ['get nodes -A -o wide', names],
    ['get pods web-1 web-0 -n shop', names],
    ['get pods,svc,deploy -n shop', names],
    ['get deployment/web pod/web-0 -n shop', names],
    ['get widgets -n shop', ['eu-1', 'eu-2']],
    ['get widgets.example.com -A -o wide', ['eu-1', 'eu-2']],
    ['get gadgets.example.com -n shop', ['eu-1', 'us-1']],
    ['get all -n shop', names],
    ['get JOBS.v1.batch -n shop --show-kind --show-labels -L example.com/team,absent -Lapp', names],
    ['get pods web-2 db-0 -n shop --ignore-not-found', names],
    // kubectl 1.29 puts web-9 before web-10, and today's does not.
    ['get pods -n digits --sort-by .metadata.name', ['eu-1']],
    ['get pods -n shop --sort-by {.status.containerStatuses[0].restartCount}', names],
    [
      'get deploy,svc -A -l!component -o custom-columns=Name:metadata.name,N:.spec.replicas,PORTS:.spec.ports[*].port,MAP:.spec.selector',
      names,
    ],
    [
      'get widgets -n shop -o custom-columns=SIZE:.spec.size,RATIO:.spec.ratio,TAGS:.spec.tags,ALL:.spec.tags[*]',
      ['eu-1', 'eu-2'],
    ],
  ])('%s', async (line, having) => {
    const rows = readTables(await fedOutput(line));
    expect([...new Set(rows.map((row) => row[0]!.join()))]).toEqual(having.map((name) => `CLUSTER,${name}`));
    for (const name of having) {
      const own = rows
        .filter((row) => row[0]![1] === name)
        .map((row) => row.slice(1).filter(([, cell]) => cell !== '<n/a>'));
      expect(own).toEqual(readTables(await directly(name, line)));
    }
  });

  const byAnnotation = '{.metadata.annotations.kubectl-fed\\.dev/cluster}';
  const linesOf = (output: string) =>
    output
      .trimEnd()
      .split('\n')
      .map((line) => line.split(/\s+/));
  test.concurrent.each([
    'get po,deploy,jobs -n shop -oname',
    'get pods -n shop -o name --sort-by .spec.nodeName',
    'get pods -n shop --no-headers -o custom-columns=A:.metadata.name,B:.spec.nodeName',
    `get pods -n shop -o jsonpath={range.items[*]}${byAnnotation}{"\\t"}{.metadata.name}{"\\n"}{end}`,
    `get deploy/web -n shop -o jsonpath=${byAnnotation}{"\\t"}{.spec.replicas}{"\\t"}{.metadata.managedFields[0].operation}`,
  ])('%s', async (line) => {
    const args = line.split(' ').map((word) => word.replace('{range', '{range '));
    const expected = [];
    for (const name of names) {
      const own = linesOf(outputOf(await fleet.member(name).kubectl(args), line));
      expected.push(...own.map((words) => [name, ...words.filter(Boolean)]));
    }
    const lines = linesOf(outputOf(await fleet.fed(args), line));
    expect(lines.sort(([a], [b]) => a!.localeCompare(b!))).toEqual(expected);
  });

  test.concurrent.each([
    ['custom-columns-file', 'NAME   NODE\n.metadata.name   .spec.nodeName\n', /^(CLUSTER|eu-1) +/gm],
    ['jsonpath-file', '{range .items[*]}{.metadata.name}\n{end}\n', /^$/g],
  ])('-o %s, also as Windows saves it', async (format, content, added) => {
    const [clean, saved] = ['clean', 'saved'].map((name) => join(fleet.sandbox.dir, `${format}-${name}`));
    await writeFile(clean!, content);
    await writeFile(saved!, `\ufeff${content.replaceAll('\n', '\r\n')}`);
    const line = `get pods -n shop -o ${format}=`;
    const output = await fedOutput(`${line}${saved} --clusters eu-1`);
    expect(output.replaceAll(added, '')).toBe(await directly('eu-1', `${line}${clean}`));
  });

  const readYaml = (yaml: string) => parseYaml(yaml, { version: '1.1', intAsBigInt: true });
  describe.each([
    ['json', parseJson],
    ['yaml', readYaml],
  ])('as %s', (format, read) => {
    test.concurrent.each(['pods', 'deployments,nodes', 'widgets', 'configmaps'])('%s', async (type) => {
      const line = `get ${type} -n shop -o ${format}`;
      const expected = [];
      for (const name of ['eu-1', 'eu-2']) {
        for (const item of read(await directly(name, line)).items) {
          item.metadata.annotations = { ...item.metadata.annotations, 'kubectl-fed.dev/cluster': name };
          expected.push(item);
        }
      }
      const list = read(await fedOutput(`${line} --clusters eu-*`));
      expect(list).toMatchObject({ apiVersion: 'v1', kind: 'List', coverage: { complete: true } });
      expect(list.items).toEqual(expected);
      expect(expected).not.toEqual([]);
    });
  });

  test('an integer above 2^53 keeps its last digit', async () => {
    for (const flags of ['', ' -o json', ' -o yaml']) {
      expect(await fedOutput(`get widget big -n shop${flags}`)).toMatch(/ 9007199254740993\b/);
    }
  });
});

test.concurrent.each([
  ['--clusters us-1,eu-1', ['eu-1', 'us-1']],
  ['--clusters eu-* --clusters us-1 --exclude-clusters *-2', ['eu-1', 'us-1']],
  ['--cluster-selector env=prod --exclude-clusters us-1', ['eu-1']],
  ['--cluster-selector env!=prod', ['eu-2']],
])('clusters are chosen with %s', async (flags, expected) => {
  expect(clustersIn(await fedOutput(`get nodes ${flags}`))).toEqual(expected);
  expect(clustersIn(await fedOutput(`clusters ${flags}`))).toEqual(expected);
});

describe('beyond kubectl', () => {
  test.concurrent('rows are sorted across clusters, and managed fields are kept on request', async () => {
    const { items } = JSON.parse(
      await fedOutput('get pods -n shop -lapp=web -ojson --sort-by metadata.name --show-managed-fields'),
    );
    expect(items.map((item: KubeObject) => item.metadata.name.at(-1)).join('')).toBe('000111223');
    expect(items[0].metadata.managedFields).not.toHaveLength(0);
  });

  test.concurrent('--where filters objects by their printed columns', async () => {
    const list = JSON.parse(await fedOutput('get pods -A --where restarts>3 --where AGE<1h -ojson'));
    expect(list.items).toMatchObject(
      names.map(() => ({ kind: 'Pod', metadata: { name: 'db-0' }, spec: {} })),
    );
    expect(list.coverage.clusters).toMatchObject(names.map(() => ({ items: 1 })));
  });

  test.concurrent('--group-by shows drift, absence and doubt', async () => {
    const { code, stdout } = await fed(
      'get pod web-2 -n shop --group-by .spec.containers[*].image --clusters eu-*,us-1,eu-9',
    );
    expect([code, ...readTables(stdout).map((row) => row.map(([, cell]) => cell).join(' '))]).toEqual([
      3,
      'registry.example/web:1.4.2 2 eu-2,us-1',
      '<absent> 0 eu-1',
      '<unknown> ? eu-9',
    ]);
  });

  test.concurrent.each([
    ['get pods -n shop --where STATUS!=Running --expect none', 4],
    ['get pod nobody --expect none --min-clusters 3', 0],
    ['get pod nobody --expect none --clusters eu-1,eu-9', 3],
  ])('%s exits %i', async (line, code) => {
    expect((await fed(line)).code).toBe(code);
  });

  test.concurrent('members serve different versions, and one cannot say whether it serves any', async () => {
    const [known, unknown] = await Promise.all([fed('get gadgets.example.com -A'), fed('get podz')]);
    expect(known.stderr).toContain('gadgets.v1.example.com in eu-1 and gadgets.v1beta1.example.com in us-1');
    expect(unknown).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/eu-2 is missing \(DiscoveryFailed\).*metrics/),
    });
  });
});

test('a cluster named exactly does not exist', async () => {
  const { code, stdout, stderr } = await fed('get nodes --clusters eu-1,eu-9');
  expect([code, clustersIn(stdout)]).toEqual([3, ['eu-1']]);
  expect(stderr).toContain('eu-9 is missing (UnknownCluster)');

  const alone = await fed('get nodes --clusters eu-9 -o json');
  expect([alone.code, JSON.parse(alone.stdout)]).toMatchObject([
    1,
    { items: [], coverage: { complete: false } },
  ]);
  expectOneLine(await fed('clusters --clusters eu-9'), 1, /eu-9/);
});

test('an object is in one cluster only, and a namespace is empty everywhere', async () => {
  const { code, stdout, stderr } = await fed('get pod web-0 -n many');
  expect([code, clustersIn(stdout)]).toEqual([0, ['us-1']]);
  expect(stderr).toBe('note: pod "web-0" was not found in many namespace in eu-1, eu-2\n');
  expect(await fed('get pods')).toEqual({
    code: 0,
    stdout: '',
    stderr: 'No resources found in default namespace.\n',
  });
});

test('a CRD is in two of three clusters, and then in the third with other columns', async () => {
  const before = await fed('get widget big -n shop');
  expect([before.code, clustersIn(before.stdout)]).toEqual([0, ['eu-1', 'eu-2']]);
  const { coverage } = JSON.parse(await fedOutput('get widgets -n shop -o json'));
  expect(coverage.clusters[2]).toMatchObject({ name: 'us-1', state: 'fresh', reason: 'NotServed', items: 0 });

  await addWidgets(fleet.member('us-1'), otherColumns);
  const after = await fed('get widget big -n shop');
  expect(after).toMatchObject({ code: 0, stderr: '' });
  expect(readTables(after.stdout).map((row) => Object.fromEntries(row))).toMatchObject([
    { CLUSTER: 'eu-1', NOTE: 'plain', SIZE: '9007199254740993', OWNER: '<n/a>' },
    { CLUSTER: 'eu-2' },
    { CLUSTER: 'us-1', NOTE: 'plain', SIZE: '<n/a>', OWNER: 'shop' },
  ]);
});

test('text from a cluster stays text', async () => {
  const member = fleet.member('eu-1');
  await member.api.post('/api/v1/namespaces', { metadata: { name: 'hostile' } });
  const annotations = { 'kubectl-fed.dev/cluster': 'us-1', 'kubectl-fed.dev/stale-as-of': 'never' };
  for (const [index, note] of hostileNotes.entries()) {
    const widget = {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: `w${index}`, annotations },
    };
    await member.api.post('/apis/example.com/v1/namespaces/hostile/widgets', { ...widget, spec: { note } });
  }
  const line = 'get widgets -n hostile';
  const [table, json, yaml] = await Promise.all([line, `${line} -ojson`, `${line} -oyaml`].map(fedOutput));
  expect(clustersIn(table!)).toEqual(['eu-1']);
  expect(readTables(table!)).toHaveLength(hostileNotes.length);
  expect(`${table}${json}${yaml}`.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  for (const { items } of [JSON.parse(json!), parseYaml(yaml!)]) {
    expect(items.map((item: { spec: { note: string } }) => item.spec.note)).toEqual(hostileNotes);
    expect(items[0].metadata.annotations).toEqual({ 'kubectl-fed.dev/cluster': 'eu-1' });
  }
});

test('clusters and version ask the hub', async () => {
  const [row] = readTables(await fedOutput('clusters -o wide --clusters eu-2'));
  expect(Object.fromEntries(row!)).toMatchObject({
    STATE: 'Ready',
    HEARTBEAT: expect.stringMatching(/^\d+s$/),
    RTT: expect.stringMatching(/^\d+ms$/),
    VERSION: (await fleet.member('eu-2').api.get('/version')).gitVersion,
    LABELS: 'env=test',
    NODES: 'node-1',
    AGENT: version,
    OWNER: 'hub',
  });
  expect(parseYaml(await fedOutput('clusters -o yaml'))).toMatchObject({
    kind: 'List',
    items: names.map((name) => ({ kind: 'MemberCluster', metadata: { name }, status: { state: 'Ready' } })),
    hidden: 0,
  });
  expect(await fedOutput('version')).toBe(`Client Version: ${version}\nHub Version: ${version}\n`);
});

describe.each([
  ['the hub', '--clusters eu-1,us-1'],
  ['contexts', '--contexts eu-1,us-1'],
])('a gate cannot pass by accident, through %s', (_, route) => {
  test.concurrent.each([
    [
      'pods -n shop -l app=web --where STATUS!=Running --expect none',
      0,
      /^0 of 6 pods matched in 2 clusters\n$/,
    ],
    ['pods -n shop -l app=wbe --where STATUS!=Running --expect none --min-clusters 2', 3, /examined nothing/],
    ['pods -n shop -l app=wbe --expect none', 0, /^0 of 0 pods matched in 2 clusters\n$/],
    ['pods -n shpo --expect none', 3, /"shpo" exists in no cluster/],
    ['pods -A --field-selector metadata.namespace=shpo --expect none', 3, /"shpo" exists in no cluster/],
    ['jobs -A --field-selector metadata.namespace=digits --expect none', 0, /0 of 0 jobs/],
    ['pods -A --where NAMESPACE=store --where STATUS!=Running --expect none', 3, /examined nothing/],
    ['jobs -n digits --expect none', 0, /0 of 0 jobs/],
    ['pods web-0 absent -n shop --min-clusters 2', 4, /pods\/absent matches in 0 of 2/],
  ])('get %s exits %i', async (line, code, stderr) => {
    expect(await fed(`get ${line} ${route}`)).toMatchObject({ code, stderr: expect.stringMatching(stderr) });
  });
});

test('a second kind of one name appears after the hub has learned the first', async () => {
  const member = fleet.member('eu-1');
  async function addDoors(group: string) {
    const schema = { openAPIV3Schema: { type: 'object' } };
    await member.api.post(definitionsPath, {
      metadata: { name: `doors.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { plural: 'doors', kind: 'Door' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    await waitFor(async () => (await directly('eu-1', 'api-resources')).includes(` ${group}/v1`));
  }
  await addDoors('example.com');
  expect((await fed('get doors --expect none --clusters eu-1')).code).toBe(0);
  await addDoors('other.example.com');
  for (const route of ['--clusters', '--contexts']) {
    expect(await fed(`get doors --expect none ${route} eu-1`)).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/doors\.example\.com.*doors\.other\.example\.com" in eu-1/),
    });
    expect((await fed(`get doors.example.com --expect none ${route} eu-1`)).code).toBe(0);
    using watch = startWatch(fleet, `watch doors ${route} eu-1`);
    await watch.until('a warning', () => watch.stderr().includes('also means "doors.'));
  }
});

test('a login with rights in one namespace passes a gate there, though it may not get the namespace', async () => {
  await directly('eu-1', 'create role lister -n digits --verb list --resource services');
  await directly('eu-1', 'create rolebinding lister -n digits --role lister --user carol');
  const gate = () => fed('get services -n digits --expect none --contexts eu-1', { user: 'carol' });
  expect((await waitFor(gate, { until: ({ code }) => code !== 1 })).code).toBe(0);
});

test('every selected cluster is hidden from the user', async () => {
  const stdin = await fedOutput('grant --user bob --clusters eu-1');
  outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'kubectl apply');
  await waitFor(() => fedOutput('clusters --as bob --clusters eu-1'));
  expectOneLine(await fed('clusters --as bob --clusters us-*'), 1, /may not see any .*1 hidden.*fed grant/);
});

test('KUBECTL_FED_CONTEXT pins the control plane, and --context overrides it', async () => {
  const env = { KUBECTL_FED_CONTEXT: 'eu-1' };
  expectOneLine(await fed('get nodes', { env }), 1, /no hub is installed in context "eu-1"/);
  expect((await fed('get nodes --context control-plane', { env })).code).toBe(0);
});

test('kubectl completes a flag of the plugin', async () => {
  const { stdout } = await fleet.kubectl(['__complete', 'fed', 'get', 'pods', '--excl']);
  expect(stdout).toMatch(/^--exclude-clusters\t.*\n:4\n$/);
});

test('the reader closes the pipe, and still learns that the answer is partial', async () => {
  const child = fleet.spawnFed('get pods -A -o json --clusters us-1,eu-9'.split(' '));
  child.stdout!.once('data', () => child.stdout!.destroy());
  const [[code], stderr] = await Promise.all([once(child, 'close'), text(child.stderr!)]);
  expect([code, stderr]).toEqual([3, expect.stringMatching(/^(warning: .*\n){2}$/)]);
});

test('Ctrl-C ends a command quietly', async () => {
  const child = fleet.spawnFed('get pods -A -o json'.split(' '));
  await once(child.stdout!, 'readable');
  child.kill('SIGINT');
  const [[, signal], stderr] = await Promise.all([once(child, 'exit'), text(child.stderr!)]);
  expect([signal, stderr]).toEqual(['SIGINT', '']);
});

describe('bad input gets one line, with its cause and the next step', () => {
  test.concurrent.each([
    ['get pods --where STATSU=x --expect none', 2, /no cluster .* prints STATSU; use one of .*STATUS/],
    ['get podz --exclude-clusters eu-2', 1, /"podz" is not served in any cluster; check the spelling/],
    ['get pod nobody -n shop', 1, /"nobody" was not found in shop namespace in any cluster; see/],
    ['get pods --bogus', 2, /unknown flag --bogus; see: kubectl fed get --help/],
    ['get pods -l app=(web', 2, /bad selector "app=\(web".*; write it like/],
    ['get pods --cluster-selector ==', 2, /bad selector/],
    ['get pods --field-selector no.such=field', 2, /refused the query: .*no\.such/],
    ['get pods --timeout 5', 2, /--timeout: "5" is not a duration; write it like/],
    ['get pods --timeout 0', 2, /--timeout: "0" is out of range/],
    ['get pods --request-timeout soon', 2, /--request-timeout: "soon" is not a duration/],
    ['get pods --clusters=', 2, /--clusters is empty/],
    ['get pods --exclude-clusters ,', 2, /--exclude-clusters is empty/],
    ['get pods --cluster-selector=', 2, /--cluster-selector is empty/],
    ['get pods --namespace=', 2, /--namespace is empty/],
    ['get pods --clusters asia-*', 2, /matches no cluster; see/],
    ['get pods -n ..', 2, /bad name "\.\."/],
    ['get pods, -A', 2, /"" is not a resource type/],
    ['get pods pod/web-0', 2, /do not mix/],
    ['get pods web-0 -l app=web', 2, /a name and a selector/],
    ['get pods web-0 -A', 2, /by name across all namespaces/],
    ['get pods --kubeconfig absent.yaml', 1, /absent\.yaml: no such file/],
    ['get pods --context nowhere', 1, /no context "nowhere"/],
    [
      'get pods --context eu-1',
      1,
      /no hub is installed in context "eu-1"; install one with kubectl fed init/,
    ],
    ['clusters --context eu-1', 1, /no hub is installed/],
    ['get pods --token wrong', 1, /refused the login .*; log in again/],
    ['get pods --as alice', 1, /you may not query the fleet .*"alice".*kubectl fed grant/],
    ['clusters --as alice --context eu-1', 1, /no hub is installed/],
  ])('%s', async (line, code, pattern) => {
    expectOneLine(await fed(line), code, pattern);
  });

  test('there is no kubeconfig at all', async () => {
    expectOneLine(await fed('get pods', { env: { KUBECONFIG: undefined } }), 1, /no kubeconfig at .*; pass/);
  });

  test('the control plane is unreachable', async () => {
    const server = `https://127.0.0.1:${await reservePort(fleet.sandbox)}`;
    expectOneLine(await fed(`get pods -s ${server}`), 1, /control plane .* is unreachable .*refused/);
  });

  test('the hub does not answer', async () => {
    fleet.hub.relays.api.blackHole();
    expectOneLine(await fed('get pods --request-timeout 2s'), 1, /the hub is down .*; check it with/);
    await fleet.heal();
    await waitFor(() => fedOutput('version'));
  });

  test('the hub has stopped, and the stored states still say Ready', async () => {
    await fleet.hub.stop('SIGKILL');
    for (const line of ['get pods -o json', 'clusters']) {
      expectOneLine(await fed(line), 1, /the hub is down .*; check it with: kubectl get apiservice/);
    }
    expect(await fed('version')).toMatchObject({ code: 1, stdout: `Client Version: ${version}\n` });
  });
});
