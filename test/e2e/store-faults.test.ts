import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// The tests tell one story, in order: a healthy store, an absent bucket, and a broken directory.
let fleet: Fleet;
let metricsPort: number;
const releases: (() => unknown)[] = [];

beforeAll(async () => {
  metricsPort = await reservePort({ defer: (release) => releases.push(release) });
  fleet = await startFleet({
    controlPlane: { controllers: false },
    hub: { flags: [`--metrics-listen=127.0.0.1:${metricsPort}`], initFlags: ['--store-size=64Mi'] },
    members: [{ name: 'eu-1', controllers: false, joinFlags: ['--interval=1s'] }],
  });
});
afterAll(async () => {
  await fleet?.stop();
  for (const release of releases) release();
});

const fed = (line: string, user?: 'alice') => fleet.fed(line.split(' '), { user });
const scrape = async () => (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
const storeCheckIn = ({ stdout }) => JSON.parse(stdout).clusters[0].checks.find(({ id }) => id === 'store');
const inHub = (resource: string) => `/api/v1/namespaces/fed-system/${resource}`;
const settings = () => fleet.controlPlane.api.get(inHub('configmaps/fed-hub'));

test('a store that works says so', async () => {
  const table = await waitFor(() => fed('hubs'), { until: ({ stdout }) => !stdout.includes('Checking') });
  expect(table).toMatchObject({
    code: 0,
    stderr: '',
    stdout: expect.stringMatching(/ \dMi\/64Mi +Healthy\n$/),
  });
  expect(await scrape()).toContain('fed_hub_store_problem{reason="Unavailable"} 0\n');
});

test('init refuses a Secret that is missing or lacks a key, and takes back a bucket that does not answer', async () => {
  const { api } = fleet.controlPlane;
  const before = await settings();
  const endpoint = `http://127.0.0.1:${await reservePort(fleet.sandbox)}`;
  const init = `init --store s3://logs/fed --store-endpoint ${endpoint} --store-secret keys --timeout 1s`;
  const oneLine = (text: string) => ({ code: 2, stderr: expect.stringMatching(`^error: .*${text}.*\n$`) });
  expect(await fed(init)).toMatchObject(oneLine('no Secret fed-system/keys'));
  await api.post(inHub('secrets'), {
    metadata: { name: 'keys' },
    stringData: { AWS_ACCESS_KEY_ID: 'id\r\n' },
  });
  expect(await fed(init)).toMatchObject(oneLine('has no AWS_SECRET_ACCESS_KEY'));
  expect(await settings()).toEqual(before);

  const annotations = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::111122223333:role/fed' };
  await api.patch(inHub('serviceaccounts/fed-hub'), { metadata: { annotations } });
  await api.patch(inHub('secrets/keys'), { stringData: { AWS_SECRET_ACCESS_KEY: 'key\n' } });
  expect(await fed(init)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(
      /error: the hub cannot use s3:\/\/logs\/fed: replica hub: .*keeps its directory/,
    ),
  });
  expect((await settings()).data).toEqual(before.data);
  expect((await api.get(inHub('serviceaccounts/fed-hub'))).metadata.annotations).toEqual(annotations);
  await waitFor(() => fed('hubs'), { until: ({ code, stdout }) => code === 0 && stdout.includes('Healthy') });
});

test('a hub whose directory cannot be written serves live reads, and shows the fault everywhere', async () => {
  const { hub } = fleet;
  const stdin = outputOf(await fed('grant --user alice'), 'grant');
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin }), 'create');
  await hub.stop('SIGKILL');
  // A file in its place stops root too, which a mode would not.
  hub.loseData();
  writeFileSync(hub.dataDir, '');
  await hub.start();
  await waitFor(() => fed('get namespace default'), { until: ({ code }) => code === 0 });

  const [table, json, alice, diagnosis] = await Promise.all([
    fed('hubs'),
    fed('hubs -o json'),
    fed('hubs -o json', 'alice'),
    fed('diagnose eu-1 -o json'),
  ]);
  expect([table.code, json.code, alice.code, diagnosis.code]).toEqual([3, 3, 3, 0]);
  expect(table.stdout).toMatch(/^hub +Ready .* Unavailable$/m);
  expect(table.stderr).toMatch(/replica hub: .*--data-dir is writable/);
  const problem = { reason: 'Unavailable', message: expect.stringContaining(hub.dataDir) };
  expect(JSON.parse(json.stdout).items[0].store).toMatchObject({ kind: 'directory', problem });
  expect(JSON.parse(alice.stdout).items[0].store.problem.reason).toBe('Unavailable');
  expect(alice.stdout + alice.stderr).not.toContain(hub.dataDir);
  expect(storeCheckIn(diagnosis)).toMatchObject({
    status: 'warn',
    reason: 'StoreUnavailable',
    remedy: expect.stringContaining('--data-dir'),
  });
  expect(await scrape()).toContain('fed_hub_store_problem{reason="Unavailable"} 1\n');
});
