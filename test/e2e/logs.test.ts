import type { ChildProcess } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import type { ContainerLog } from '../harness/container-log.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const fleet = await startFleet({
  members: ['eu', 'us'].map((name) => ({ name, controllers: false })),
  controlPlane: { controllers: false },
});
afterAll(() => fleet.stop());
const [eu, us] = [fleet.member('eu'), fleet.member('us')];
const numbered = (count: number) => Array.from({ length: count }, (_, index) => `line ${index}`);
const prefixed = (label: string, lines: string[]) => lines.map((line) => `[${label}] ${line}\n`).join('');
const routes = [
  { route: 'the hub', app: 'a', flags: [] },
  { route: 'contexts', app: 'b', flags: ['--contexts', 'eu,us'] },
];

const labels = { app: 'web' };
const euWeb = await eu.runPod({ name: 'web', labels, containers: ['app', 'proxy'] });
const usWeb = await us.runPod({ name: 'web', labels });
euWeb.log().append('before the restart');
await euWeb.restart();
euWeb.log().append(numbered(12));
euWeb.log('proxy').append('\u001b[2Jwiped\r[us/web/app] forged');
usWeb.log().append('old', new Date('2020-01-01T00:00:00Z'));
usWeb.log().append('new');

function follow(args: string[]) {
  const child = fleet.spawnFed(['logs', '-f', '--timeout', '2s', ...args]);
  onTestFinished(() => void child.kill());
  const seen = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) child[name]!.on('data', (chunk) => (seen[name] += chunk));
  const shows = (text: string) =>
    waitFor(() => seen, {
      until: ({ stdout, stderr }) => (stdout + stderr).includes(text),
      what: text,
      timeoutMs: 30_000,
    });
  return { child, seen, shows, closed: once(child, 'close') };
}

test.each(routes)(
  'a selector gives the last ten lines of each default container, through $route',
  async ({ flags }) => {
    expect(await fleet.fed(['logs', '-l', 'app=web', ...flags])).toEqual({
      code: 0,
      stdout: prefixed('eu/web/app', numbered(12).slice(2)) + prefixed('us/web/app', ['old', 'new']),
      stderr: 'note: reading container "app" out of app, proxy; choose with -c or --all-containers\n',
    });
  },
);

test('a name gives whole logs, inert and as recent as asked', async () => {
  const { code, stdout } = await fleet.fed([
    'logs',
    'pod/web',
    '--all-containers',
    '--since',
    '1h',
    '--tail',
    '-1',
  ]);
  expect(stdout).toBe(
    `${prefixed('eu/web/app', numbered(12))}[eu/web/proxy] ^[[2Jwiped\\r[us/web/app] forged\n[us/web/app] new\n`,
  );
  expect(code).toBe(0);
});

test('without prefixes, a log is what kubectl prints', async () => {
  const args = ['logs', 'web', '--timestamps', '--since-time', '2019-12-31T23:00:00-01:00'];
  const [ours, theirs] = await Promise.all([
    fleet.fed([...args, '--clusters', 'us', '--prefix=false']),
    us.kubectl(args),
  ]);
  expect(ours).toEqual(theirs);
  expect(ours.stdout).toContain('Z old\n');
});

const oddBytes = Buffer.concat([
  Buffer.from('\ufeffbom\r\n\0\u001b[31m\n'),
  Buffer.from([0xff, 0xc3, 0x0a]),
  Buffer.from(`${'0123456789'.repeat(300_000)}\nno newline`),
]);
const habits: { habit: string; args: string[]; teach(log: ContainerLog): void }[] = [
  { habit: 'odd-bytes', args: [], teach: (log) => log.write(oddBytes) },
  {
    habit: 'no-stamps',
    args: ['--tail', '1'],
    teach(log) {
      log.ignored = ['timestamps', 'since', 'tailLines', 'limitBytes'];
      log.append(['2026-01-01T00:00:00.123456789Z its own time', 'none']);
    },
  },
  {
    habit: 'pieces',
    args: ['--since', '1h'],
    teach(log) {
      log.write('first half, ', new Date('2020-01-01T00:00:00Z'));
      log.append(['second half', 'next']);
    },
  },
];

test.each(habits)('into a pipe, a log with $habit has the bytes that kubectl prints', async (each) => {
  const pod = await us.runPod({ name: each.habit });
  each.teach(pod.log());
  const args = ['logs', each.habit, ...each.args];
  const bytesOf = async (child: ChildProcess) => {
    const [bytes, [code]] = await Promise.all([buffer(child.stdout!), once(child, 'close')]);
    return { code, isEmpty: bytes.length === 0, hash: createHash('sha256').update(bytes).digest('hex') };
  };
  const [theirs, ...ours] = await Promise.all([
    bytesOf(fleet.spawnKubectl([...args, '--context', 'us'])),
    ...routes.map(({ flags }) => bytesOf(fleet.spawnFed([...args, '--prefix=false', ...flags]))),
  ]);
  expect(theirs).toMatchObject({ code: 0, isEmpty: false });
  expect(ours).toEqual([theirs, theirs]);
});

test("the lines before a kubelet's error are printed, and the error is no success", async () => {
  const pod = await us.runPod({ name: 'failing' });
  pod.log().append(['one', 'two']);
  pod.log().fault = () => ({ text: 'failed to read log file "/var/log/pods/0.log": input/output error' });
  expect(await fleet.fed(['logs', 'failing'])).toEqual({
    code: 3,
    stdout: prefixed('us/failing/app', ['one', 'two']),
    stderr: expect.stringContaining('us/failing/app was cut: its node sent "failed to read log file'),
  });
});

test('following resumes within a line, and after the clock of its node is set back', async () => {
  const pod = await eu.runPod({ name: 'drifting' });
  const log = pod.log();
  log.write('first half, ', new Date(Date.now() - 5000));
  log.append('second half');
  const { seen, shows, closed } = follow(['drifting']);
  await shows('second half');
  log.write('cut ');
  log.endStreams();
  log.append(['in two', 'an hour ago'], new Date(Date.now() - 3_600_000));
  await shows('an hour ago');
  log.write('no newline');
  await pod.finish();
  expect(await closed).toEqual([0, null]);
  const lines = ['first half, second half', 'cut in two', 'an hour ago', 'no newline'];
  expect(seen.stdout).toBe(prefixed('eu/drifting/app', lines));
});

test('what cannot be read is never a success', async () => {
  const [previous, container, absent, unknown, capped] = await Promise.all([
    fleet.fed(['logs', 'web', '-p']),
    fleet.fed(['logs', 'web', 'db']),
    fleet.fed(['logs', 'nope']),
    fleet.fed(['logs', 'web', '--clusters', 'us,mars']),
    fleet.fed(['logs', 'web', '-f', '--max-log-requests', '1']),
  ]);
  expect(previous).toMatchObject({ code: 3, stdout: '[eu/web/app] before the restart\n' });
  expect(previous.stderr).toContain('us/web/app could not be read');
  expect(container).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('only these containers: app, proxy'),
  });
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('"nope" was not found') });
  expect(unknown).toMatchObject({ code: 3, stderr: expect.stringContaining('mars is missing') });
  expect(capped).toMatchObject({ code: 2, stderr: expect.stringContaining('--max-log-requests 2') });
});

test.each(routes)('a pod is followed across a restart to its end, through $route', async ({ app, flags }) => {
  const name = `job-${app}`;
  const pod = await eu.runPod({ name });
  pod.log().append('one');
  const { seen, shows, closed } = follow([name, ...flags]);
  await shows('] one');
  await pod.restart();
  pod.log().append('two');
  await shows('] two');
  await pod.finish();
  expect(await closed).toEqual([0, null]);
  expect(seen.stdout).toBe(prefixed(`eu/${name}/app`, ['one', 'two']));
  expect(seen.stderr).toContain(`eu/${name}/app restarted`);
});

test('following outlives a broken tunnel, finds new pods, and ends when its reader leaves', async () => {
  const api = { app: 'api' };
  const [euApi, usApi] = await Promise.all(
    [eu, us].map((member) => member.runPod({ name: 'api', labels: api })),
  );
  usApi!.log().append(['same', 'same']);
  const { child, seen, shows, closed } = follow(['-l', 'app=api']);
  await waitFor(() => usApi!.log().followers > 0);

  us.relays.tunnel.refuse();
  await shows('us/api/app is interrupted');
  usApi!.log().append(['same', 'meanwhile']);
  (await us.runPod({ name: 'late', labels: api })).log().append(numbered(12));
  euApi!.log().append('unhindered');
  await shows('unhindered');
  await shows('us is missing');
  await fleet.heal();
  // A log prints what it missed before its stream is open again, and counts as interrupted until then.
  for (const text of ['meanwhile', 'us/api/app is back', 'line 11', 'us is back']) await shows(text);

  const of = (label: string) =>
    seen.stdout
      .split(/^/m)
      .filter((line) => line.includes(label))
      .join('');
  expect(of('us/api')).toBe(prefixed('us/api/app', ['same', 'same', 'same', 'meanwhile']));
  expect(of('us/late')).toBe(prefixed('us/late/app', numbered(12)));
  expect(seen.stderr).not.toContain('gap');

  child.stdout!.destroy();
  euApi!.log().append('unread');
  expect(await closed).toEqual([0, null]);
});

test.each(routes)(
  'a workload gives the pods that it selects in each cluster, through $route',
  async ({ app, flags }) => {
    const name = `shop-${app}`;
    const at = (second: number) => new Date(Date.UTC(2020, 0, 1, 0, 0, second));
    const run = async (member: typeof eu, pod: string, tier: string, second: number) =>
      (await member.runPod({ name: `${name}-${pod}`, labels: { [name]: tier } }))
        .log()
        .append(pod, at(second));
    const deploy = (member: typeof eu, tier: string, as = name) =>
      member.api.post('/apis/apps/v1/namespaces/default/deployments', {
        metadata: { name: as },
        spec: {
          selector: { matchExpressions: [{ key: name, operator: 'In', values: [tier] }] },
          template: {
            metadata: { labels: { [name]: tier } },
            spec: { containers: [{ name: 'app', image: 'x' }] },
          },
        },
      });
    const serve = (member: typeof eu, spec: object) =>
      member.api.post('/api/v1/namespaces/default/services', {
        metadata: { name },
        spec: { clusterIP: 'None', ...spec },
      });
    await Promise.all([
      run(eu, 'third', 'blue', 3),
      run(eu, 'first', 'blue', 1),
      run(us, 'second', 'green', 2),
      run(us, 'other', 'blue', 0),
      deploy(eu, 'blue'),
      deploy(us, 'green'),
      deploy(eu, 'none', `${name}-idle`),
      serve(eu, {}),
      serve(us, { selector: { [name]: 'blue' } }),
    ]);
    const logs = (...args: string[]) => fleet.fed(['logs', ...args, ...flags]);
    const [one, merged, pinned, printed, service, idle, absent] = await Promise.all([
      logs(`deploy/${name}`),
      logs(`deploy/${name}`, '--all-pods', '--sort-by', 'time', '--prefix=false'),
      logs(`deploy/${name}@us`, '--limit-bytes', '3', '--prefix=false'),
      logs('us', `pod/${name}-other`, '--prefix=false'),
      logs(`svc/${name}`, '--prefix=false'),
      logs(`deploy/${name}-idle`),
      logs('deploy/nope'),
    ]);
    expect(one).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^\[eu\S+ (first|third)\n\[us\S+ second\n$/),
      stderr: `note: reading one pod of deploy/${name} in each cluster; --all-pods reads them all\n`,
    });
    expect(merged).toEqual({ code: 0, stdout: 'first\nsecond\nthird\n', stderr: '' });
    expect(pinned).toEqual({ code: 0, stdout: 'sec', stderr: '' });
    expect(printed).toEqual({ code: 0, stdout: 'other\n', stderr: '' });
    expect(service).toEqual({
      code: 3,
      stdout: 'other\n',
      stderr: expect.stringContaining('has no pod selector'),
    });
    expect(idle).toMatchObject({ code: 1, stderr: expect.stringContaining('has no pods in eu') });
    expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('"nope" was not found') });
  },
);

test('following a Job ends with its pod, or at --limit-bytes', async () => {
  const labels = { run: 'batch' };
  const pod = await eu.runPod({ name: 'batch-0', labels });
  await eu.api.post('/apis/batch/v1/namespaces/default/jobs', {
    metadata: { name: 'batch' },
    spec: {
      manualSelector: true,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: 'x' }] },
      },
    },
  });
  pod.log().append('working');
  const [whole, limited] = [follow(['job/batch']), follow(['job/batch', '--limit-bytes', '10'])];
  await Promise.all([whole.shows('working'), limited.shows('working')]);
  pod.log().append('done');
  expect(await limited.closed).toEqual([0, null]);
  expect(limited.seen.stdout).toBe(prefixed('eu/batch-0/app', ['working', 'do']));
  await pod.finish();
  expect(await whole.closed).toEqual([0, null]);
  expect(whole.seen.stdout).toBe(prefixed('eu/batch-0/app', ['working', 'done']));
});
