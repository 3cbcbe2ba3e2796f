import { expect, onTestFinished, test, vi } from 'vitest';
import { startProfileController } from '../../../../../agent/hub/controllers/profiles.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const crd = {
  metadata: { name: 'clusterprofiles.multicluster.x-k8s.io' },
  spec: { versions: [{ name: 'v1alpha1', served: true }] },
  status: { conditions: [{ type: 'Established', status: 'True' }] },
};

const member = (state = 'Ready', uid = 'u1', name = 'eu-1') => ({
  name,
  object: { metadata: { uid } },
  health: { status: { state, kubernetesVersion: 'v1.34.3' }, changes: new Notifier() },
});

/** A replica that owns every name but `theirs`. Its informer shows the `stored` profiles, and no later change. */
function start(members, stored = [], definition: object = crd) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const profiles = new Map(stored.map((profile) => [profile.metadata.name, profile]));
  const write = vi.fn<(request) => object>(({ path, body }) => {
    const name = body.metadata?.name ?? path.split('/clusterprofiles/')[1].split('/')[0];
    const old = profiles.get(name);
    const metadata = { ...old?.metadata, ...body.metadata, resourceVersion: '1' };
    return profiles.set(name, { ...old, ...body, metadata }).get(name);
  });
  const api = fakeApi((request) => {
    if (request.method) return write(request);
    return { metadata: {}, items: request.path.endsWith('clusterprofiles') ? stored : [definition] };
  });
  Object.assign(api.connection, {
    server: new URL('https://10.96.0.1'),
    proxyUrl: new URL('http://me:SECRET@proxy'),
    credentials: async () => ({ ca: 'CA', key: 'SECRET', headers: { authorization: 'SECRET' } }),
  });
  const registry = {
    entries: new Map(members.map((entry) => [entry.name, entry])),
    changes: new Notifier(),
    onOwned: (listener) => members.forEach((entry) => listener(entry, life.signal)),
  };
  const membership = { holdsLease: true, owns: (name) => name !== 'theirs', changes: new Notifier() };
  const log = { warn: vi.fn<() => void>(), info() {} };
  startProfileController({ api, registry, membership, clock, log, signal: life.signal });
  return { api, profiles, write, membership, log, run: (seconds: number) => clock.advance(seconds * 1000) };
}

/** The profile of eu-1 once the controller has nothing more to write. */
async function settled(entry, stored?) {
  const { profiles, run } = start(entry ? [entry] : [], stored ? [stored] : []);
  await run(1);
  return profiles.get('eu-1');
}

const renamed = (profile, name: string) => ({
  ...profile,
  metadata: { ...profile.metadata, name },
  spec: { ...profile.spec, displayName: name },
  status: {
    ...profile.status,
    accessProviders: JSON.parse(JSON.stringify(profile.status.accessProviders).replaceAll('eu-1', name)),
  },
});

test.each([
  ['Ready', 'True', 'True'],
  ['Degraded', 'True', 'True'],
  ['TunnelDown', 'Unknown', 'True'],
  ['APIServerDown', 'False', 'True'],
  ['Offline', 'Unknown', 'True'],
  ['Unknown', 'Unknown', 'True'],
  ['Pending', 'Unknown', 'False'],
])('%s is ControlPlaneHealthy=%s and Joined=%s', async (state, healthy, joined) => {
  expect((await settled(member(state))).status.conditions).toMatchObject([
    { type: 'ControlPlaneHealthy', status: healthy, reason: state },
    { type: 'Joined', status: joined },
  ]);
});

test("a change keeps another's condition, and the time of a condition that still holds", async () => {
  const [then, now] = ['2026-01-01T00:00:00Z', '2026-01-02T00:00:00Z'];
  vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(then) });
  onTestFinished(() => void vi.useRealTimers());
  const stored = await settled(member());
  stored.status.conditions.unshift({ type: 'Audited', status: 'True', lastTransitionTime: 'long ago' });
  vi.setSystemTime(now);
  const { write, run } = start([member('Offline')], [stored]);
  await run(1);
  const [[{ body }]] = write.mock.calls;
  expect(body.metadata).toEqual({ resourceVersion: '1' });
  expect(body.status.conditions.map(({ lastTransitionTime }) => lastTransitionTime)).toEqual([
    'long ago',
    now,
    then,
  ]);
});

const provider = {
  name: 'kubectl-fed',
  cluster: {
    server: 'https://10.96.0.1/apis/query.kubectl-fed.dev/v1alpha1/clusters/eu-1/proxy',
    'certificate-authority-data': btoa('CA'),
    extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { clusterName: 'eu-1' } }],
  },
};

test("an edited access provider is repaired, and another's is kept", async () => {
  const stored = await settled(member());
  stored.status.accessProviders = [{ name: 'kubectl-fed', cluster: { server: 'edited' } }, { name: 'cloud' }];
  expect((await settled(member(), stored)).status.accessProviders).toEqual([{ name: 'cloud' }, provider]);
});

test.each([
  [['credentialProviders', 'accessProviders'], { accessProviders: [provider] }],
  [['credentialProviders'], { credentialProviders: [provider] }],
  [[], {}],
])('a CRD with the fields %j gets only what it can store, and only once', async (fields, expected) => {
  const status = { properties: Object.fromEntries(['conditions', ...fields].map((field) => [field, {}])) };
  const version = { ...crd.spec.versions[0], schema: { openAPIV3Schema: { properties: { status } } } };
  const definition = { ...crd, spec: { versions: [version] } };
  const first = start([member()], [], definition);
  await first.run(1);
  const profile = first.profiles.get('eu-1');
  expect({ ...profile.status, conditions: undefined, version: undefined }).toEqual(expected);
  const restarted = start([member()], [profile], definition);
  await restarted.run(1);
  expect(restarted.write).not.toHaveBeenCalled();
});

test('a name that is joined anew passes its profile to the new MemberCluster', async () => {
  const { metadata } = await settled(member('Pending', 'u2'), await settled(member()));
  expect(metadata.ownerReferences).toMatchObject([{ kind: 'MemberCluster', uid: 'u2' }]);
});

test('a profile that a finalizer holds after an unjoin claims nothing', async () => {
  const stored = await settled(member());
  stored.metadata.deletionTimestamp = 'now';
  const { conditions, accessProviders } = (await settled(undefined, stored)).status;
  expect(accessProviders).toEqual([]);
  expect(conditions.map(({ status }) => status)).toEqual(['Unknown', 'False']);
});

test('an idle fleet of 1,000 costs no request, and one change costs one', async () => {
  const profile = await settled(member());
  const members = Array.from({ length: 1000 }, (_, index) => member('Ready', 'u1', `c-${index}`));
  const { write, run } = start(
    members,
    members.map(({ name }) => renamed(profile, name)),
  );
  await run(100);
  expect(write).not.toHaveBeenCalled();
  const { health } = members[7];
  health.status.state = 'APIServerDown';
  for (let count = 0; count < 10; count++) {
    health.changes.notify();
    await run(10);
  }
  expect(write.mock.calls).toMatchObject([[{ path: expect.stringMatching(/c-7\/status$/) }]]);
});

test('a replica writes only what it owns, and nothing while its Lease has lapsed', async () => {
  const profile = await settled(member());
  const { membership, write, run } = start(
    [],
    ['mine', 'theirs'].map((name) => renamed(profile, name)),
  );
  await run(0.5);
  membership.holdsLease = false;
  await run(2);
  expect(write).not.toHaveBeenCalled();
  membership.holdsLease = true;
  membership.changes.notify();
  await run(1);
  expect(write.mock.calls).toMatchObject([[{ method: 'DELETE', path: expect.stringMatching(/mine$/) }]]);
});

test('a write that keeps being refused is logged once, and tried ever more rarely', async () => {
  const { write, log, run } = start([member()]);
  write.mockRejectedValue(new FedError('Forbidden', 'a webhook says no'));
  await run(130);
  expect(write).toHaveBeenCalledTimes(8);
  expect(log.warn).toHaveBeenCalledOnce();
});

test('a restored profile is corrected even if its version repeats', async () => {
  const stored = [await settled(member())];
  const outdated = await settled(member('Offline'));
  const { api, write, run } = start([member()], stored);
  api.request = () => Promise.reject(new FedError('ConnectionLost', 'the watch was cut'));
  await run(5);
  expect(write).not.toHaveBeenCalled();
  stored[0] = outdated;
  await run(5);
  expect(write.mock.calls[0][0].body.status.conditions).toContainEqual(
    expect.objectContaining({ type: 'ControlPlaneHealthy', status: 'True' }),
  );
});
