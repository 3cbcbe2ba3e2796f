/** A fleet whose hub keeps its files in a real S3 server. The tests build on each other. */
import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { pluginPath } from '../../shared/api/endpoints.ts';
import { hub } from '../../shared/api/names.ts';
import type { StoreHealth } from '../../shared/api/store-health.ts';
import { encodeSecret } from '../../shared/kube/secrets.ts';
import { createAuthority } from '../harness/authority.ts';
import type { Relay } from '../harness/relay.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { s3Keys, startS3 } from './support/start-s3.ts';

const secrets = `/api/v1/namespaces/${hub.namespace}/secrets`;
let fleet: Fleet;
/** From the hub to the S3 server. */
let relay: Relay;

const dataOf = ({ accessKeyId, secretAccessKey }: { accessKeyId: string; secretAccessKey: string }) =>
  encodeSecret({ AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: `${secretAccessKey}\n` });

async function getPods(...flags: string[]) {
  const { code, stdout } = await fleet.fed(['get', 'pods', '-n', 'shop', '-o', 'json', ...flags]);
  return { code, pods: stdout ? JSON.parse(stdout).items.length : 0 };
}

const waitForStore = (until: (health: StoreHealth) => boolean) =>
  waitFor(async () => (await fleet.controlPlane.api.get(`${pluginPath}/hubs`)).items[0].store, { until });

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
  });
  const authority = await createAuthority(fleet.sandbox, 's3');
  relay = await fleet.startRelay((await startS3(fleet.sandbox, await authority.issue('s3'))).port);
  const data = { ...dataOf(s3Keys[0]), ...encodeSecret({ 'ca.crt': authority.cert }) };
  await fleet.controlPlane.api.post(secrets, { metadata: { name: 'fed-store' }, data });
  await fleet.member('eu-1').createPods({ namespace: 'shop', count: 3 });
  await waitFor(() => getPods('--cached'), { until: ({ code, pods }) => code === 0 && pods === 3 });
});
afterAll(() => fleet?.stop());

test("a dark cluster's rows follow a new --store, and then outlive every replica and its directory", async () => {
  const { api } = fleet.controlPlane;
  await fleet.member('eu-1').agent.stop('SIGKILL');
  await fleet.hub.restart();
  const endpoint = `--store-endpoint=https://127.0.0.1:${relay.port}`;
  outputOf(await fleet.fed(['init', '--store=s3://fleet/fed', endpoint, '--store-secret=fed-store']), 'init');
  await waitFor(() => readdirSync(fleet.hub.dataDir).every((name) => name.startsWith('.')));

  // Running replicas put a deleted key back.
  const { data } = await api.get(`${secrets}/${hub.storeKey}`);
  await api.delete(`${secrets}/${hub.storeKey}`);
  expect((await waitFor(() => api.get(`${secrets}/${hub.storeKey}`))).data).toEqual(data);

  await fleet.hub.stop();
  fleet.hub.loseData();
  await api.delete(`${secrets}/${hub.storeKey}`);
  await fleet.hub.start();
  await waitForStore(({ problem }) => problem?.reason === 'UnknownKey');
  expect(await getPods('--cached')).toEqual({ code: expect.toSatisfy((code) => code !== 0), pods: 0 });

  await api.patch(`${secrets}/${hub.storeKey}`, { data });
  await waitForStore(({ problem }) => !problem);
  expect(await getPods('--cached')).toEqual({ code: 3, pods: 3 });
});

test('a hub starts and serves live reads while its bucket is silent, and then uses a rotated Secret', async () => {
  const { api } = fleet.controlPlane;
  await fleet.hub.stop('SIGKILL');
  relay.blackHole();
  await fleet.hub.start();
  await fleet.member('eu-1').agent.start();
  await fleet.waitForState('eu-1', 'Ready');
  expect(await getPods()).toEqual({ code: 0, pods: 3 });

  await relay.heal();
  await api.patch(`${secrets}/fed-store`, { data: dataOf({ ...s3Keys[1], secretAccessKey: 'mistyped' }) });
  await waitForStore(({ problem }) => problem?.message.includes('SignatureDoesNotMatch') === true);
  expect(await getPods()).toEqual({ code: 0, pods: 3 });
  await api.patch(`${secrets}/fed-store`, { data: dataOf(s3Keys[1]) });
  await waitForStore(({ problem }) => !problem);
  expect(fleet.hub.logs()).not.toMatch(/(first|second)-(id|secret)|mistyped/);
});
