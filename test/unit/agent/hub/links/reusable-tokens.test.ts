import { expect, test } from 'vitest';
import { ReusableTokens } from '../../../../../agent/hub/links/reusable-tokens.ts';
import {
  createReusableToken,
  hashReusableToken,
  type ReusableToken,
  tokenSecretName,
  TokenStore,
} from '../../../../../shared/api/reusable-token.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { decodeSecret, encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { fakeApi } from '../../../support/fake-api.ts';

const applicantOf = (name: string, clusterUID = `uid-${name}`) => ({
  name,
  clusterUID,
  publicKey: `key-${clusterUID}`,
});
const first = applicantOf('store-1');
const past = '2000-01-01T00:00:00Z';

/** A control plane with conditional writes and one token. Its Secrets and MemberClusters have different names. */
async function startPlane(limits: Partial<ReusableToken> = {}) {
  const objects = new Map();
  let version = 0;
  const put = (object) => {
    const { name } = object.metadata;
    const uid = objects.get(name)?.metadata.uid ?? `u${version}`;
    objects.set(name, { ...object, metadata: { ...object.metadata, uid, resourceVersion: `${++version}` } });
    return objects.get(name);
  };
  function serve({ method = 'GET', path, body }) {
    const name = body?.metadata?.name ?? path.split('/').at(-1);
    const stored = objects.get(name);
    if (name === 'secrets') return { items: [...objects.values()] };
    if (method !== 'POST' && !stored) throw new FedError('NotFound', `${name} is absent`);
    if (method === 'GET') return stored;
    if (method === 'DELETE') return objects.delete(name);
    if (body.metadata.resourceVersion !== stored?.metadata.resourceVersion)
      throw new FedError('Conflict', 'it has changed');
    return put(body);
  }
  const store = new TokenStore(fakeApi(serve));
  const { id, text } = createReusableToken();
  await store.create({
    id,
    hash: hashReusableToken(text),
    expires: '9999-01-01T00:00:00Z',
    isRevoked: false,
    clusters: ['store-*'],
    labels: { tier: 'edge' },
    editNamespaces: [],
    maxUses: 2,
    uses: [],
    barred: { names: [], clusterUIDs: [] },
    ...limits,
  });
  const enrolmentOf = (name: string) =>
    objects.get(`member-${name}`) && decodeSecret(objects.get(`member-${name}`));

  /** A replica whose watches show this moment. `around` gets each of its requests, with its number. */
  function replica(around = (send, _count: number) => send()) {
    let count = 0;
    const tokens = new ReusableTokens(fakeApi((request) => around(() => serve(request), ++count)));
    tokens.update(tokenSecretName(id), objects.get(tokenSecretName(id)));
    return (
      applicant = first,
      { token = text, isTest = false, boundAs }: { token?: string; isTest?: boolean; boundAs?: object } = {},
    ) => {
      const watched = {
        cluster: objects.get(applicant.name),
        enrolment: enrolmentOf(applicant.name),
        boundAs,
      };
      return tokens.enrol(token, applicant, watched, isTest).then(
        () => 'joined',
        (error) => `${error.code}: ${error.message}`,
      );
    };
  }
  return {
    id,
    objects,
    put,
    replica,
    enrolmentOf,
    read: async () => (await store.find(id))!,
    change: (fields: Partial<ReusableToken>) => store.update(id, (token) => ({ ...token, ...fields })),
    async unjoin(name: string) {
      await store.bar(await store.list(), name, enrolmentOf(name)?.clusterUID);
      for (const each of [`member-${name}`, name]) objects.delete(each);
    },
  };
}

/** The replica dies at its request number `at`, which may or may not have been served. */
const crashing = (at: number, isServed: boolean) => (send, count: number) => {
  if (count < at) return send();
  if (isServed) send();
  throw new FedError('ConnectionLost', 'it has crashed');
};

/** `event` happens just before the replica's request number `at`. */
const interrupted = (at: number, event: () => unknown) => async (send, count: number) => {
  if (count === at) await event();
  return send();
};

/** The numbers of an enrolment's requests. */
const steps: number[] = [];
await (await startPlane()).replica((send, count) => steps.push(count) && send())();
const [beforeCluster, beforeKey] = [6, 7];

test.each(steps.flatMap((at) => [false, true].map((isServed) => ({ at, isServed }))))(
  'after a crash at request $at (served: $isServed), the next try joins, and one use is spent',
  async ({ at, isServed }) => {
    const plane = await startPlane({ maxUses: 1 });
    await plane.replica(crashing(at, isServed))();
    expect(await plane.replica()()).toBe('joined');
    expect(plane.enrolmentOf('store-1')).toEqual({
      publicKey: first.publicKey,
      clusterUID: first.clusterUID,
    });
    expect(plane.objects.get('store-1').metadata.labels).toEqual({ tier: 'edge' });
    expect((await plane.read()).uses).toHaveLength(1);
  },
);

test.each(steps)(
  "a cluster's second pod, which joins during request %i of the first, spends no use",
  async (at) => {
    const plane = await startPlane({ maxUses: 1 });
    const answers = [];
    answers.push(await plane.replica(interrupted(at, async () => answers.push(await plane.replica()())))());
    expect(answers).toEqual(['joined', 'joined']);
    expect((await plane.read()).uses).toEqual([
      { name: 'store-1', clusterUID: first.clusterUID, isDone: true },
    ]);
  },
);

test.each(steps)('of two clusters that race for the last use at request %i, one joins', async (at) => {
  const plane = await startPlane({ maxUses: 1 });
  const answers = [];
  const rival = async () => answers.push(await plane.replica()(applicantOf('store-2')));
  answers.push(await plane.replica(interrupted(at, rival))());
  expect(answers.sort()).toEqual([expect.stringContaining('is spent'), 'joined']);
  expect(['store-1', 'store-2'].filter((name) => plane.objects.has(name))).toHaveLength(1);
});

test.each(steps)('of two clusters that race for one name at request %i, one joins', async (at) => {
  const plane = await startPlane();
  const joined = [];
  const attempt = async (applicant, around?) =>
    (await plane.replica(around)(applicant)) === 'joined' && joined.push(applicant);
  await attempt(
    first,
    interrupted(at, () => attempt(applicantOf('store-1', 'other'))),
  );
  expect(joined).toEqual([{ name: 'store-1', ...plane.enrolmentOf('store-1') }]);
  expect((await plane.read()).uses).toHaveLength(1);
});

test.each(steps)(
  'a cluster that joins elsewhere and is unjoined during request %i gets no key',
  async (at) => {
    const plane = await startPlane();
    const comeAndGo = async () => {
      await plane.replica()();
      await plane.unjoin('store-1');
    };
    expect(await plane.replica(interrupted(at, comeAndGo))()).toContain('has left the fleet');
    expect(plane.enrolmentOf('store-1')).toBeUndefined();
  },
);

test.each(steps.slice(0, beforeCluster))(
  'a name that is registered before request %i is left alone, and costs no use',
  async (at) => {
    const plane = await startPlane();
    let registered;
    const register = () =>
      (registered = plane.put({ metadata: { name: 'store-1', labels: { tier: 'core' } } }));
    expect(await plane.replica(interrupted(at, register))()).toContain('store-1 is already registered');
    expect(plane.objects.get('store-1')).toBe(registered);
    expect([plane.enrolmentOf('store-1'), (await plane.read()).uses]).toEqual([undefined, []]);
  },
);

test.each([
  ['expires may be finished', { expires: past }, 'joined'],
  ['is revoked ends there', { isRevoked: true }, 'was revoked'],
])('an enrolment that is half done when its token %s', async (_, change, answer) => {
  const plane = await startPlane();
  await plane.replica(crashing(beforeKey, false))();
  expect([plane.objects.has('store-1'), plane.enrolmentOf('store-1')]).toEqual([true, undefined]);
  await plane.change(change);
  expect(await plane.replica()()).toContain(answer);
});

test('a replica whose watch has missed a revocation enrols nobody', async () => {
  const plane = await startPlane();
  const behind = plane.replica();
  await plane.change({ isRevoked: true });
  expect(await behind()).toContain('was revoked');
  expect(plane.objects.size).toBe(1);
});

const noRequest = () => expect.unreachable('a refusal must cost the control plane nothing');

test.each([
  ['revoked', { isRevoked: true }, first, 'was revoked'],
  ['expired', { expires: past }, first, `expired at ${past}`],
  ['spent', { maxUses: 1, uses: [{ name: 'store-2', clusterUID: 'x', isDone: true }] }, first, 'is spent'],
  ['for other names', {}, applicantOf('bank-1'), 'is for store-*, and not for bank-1'],
  ['offered with a bad name', {}, applicantOf('store-../x'), 'is not a cluster name'],
])('a token that is %s says so, whether or not the name exists', async (_, limits, applicant, cause) => {
  const plane = await startPlane(limits);
  const answer = await plane.replica(noRequest)(applicant);
  expect(answer.split('; ')).toEqual([expect.stringContaining(cause), expect.stringMatching(/give the/)]);
  plane.put({ metadata: { name: applicant.name } });
  expect(await plane.replica(noRequest)(applicant)).toBe(answer);
});

test('an outsider gets one answer for every ID and name', async () => {
  const plane = await startPlane({ isRevoked: true });
  plane.put({ metadata: { name: 'store-1' } });
  const answers = [`fed_${plane.id}.guess`, createReusableToken().text].flatMap((token) =>
    ['store-1', 'store-2', 'bank-1'].map((name) => plane.replica(noRequest)(applicantOf(name), { token })),
  );
  expect([...new Set(await Promise.all(answers))]).toEqual([expect.stringContaining('does not know this')]);
});

test.each([
  ['another cluster under its name', applicantOf('store-1', 'other'), undefined, /^NameTaken/],
  ['itself with a new key', { ...first, publicKey: 'new' }, undefined, /has joined with another key/],
  [
    'itself under a new name',
    { ...first, name: 'store-2' },
    { name: 'store-1', isInFleet: true },
    /^AlreadyJoined/,
  ],
])('a joined cluster is not replaced by %s', async (_, applicant, boundAs, answer) => {
  const plane = await startPlane();
  await plane.replica()();
  expect(await plane.replica(noRequest)(applicant, { boundAs })).toMatch(answer);
});

test('a cluster that it enrolled stays out, even if its records were deleted by hand', async () => {
  const plane = await startPlane();
  await plane.replica()();
  for (const name of ['store-1', 'member-store-1']) plane.objects.delete(name);
  for (const applicant of [first, applicantOf('store-1', 'other'), { ...first, name: 'store-2' }])
    expect(await plane.replica()(applicant)).toContain('has left the fleet');
});

test('the Secret of a cluster that was deleted without its finalizer bars its name and its UID', async () => {
  const plane = await startPlane();
  plane.put({
    metadata: { name: 'member-store-1' },
    data: encodeSecret({ publicKey: 'old', clusterUID: 'old' }),
  });
  const boundAs = { name: 'store-1', isInFleet: false };
  for (const answer of [plane.replica()(), plane.replica()(applicantOf('store-2', 'old'), { boundAs })])
    expect(await answer).toContain('run kubectl fed unjoin store-1');
});

test('a test of a good token writes nothing', async () => {
  const plane = await startPlane();
  const before = [...plane.objects];
  expect(await plane.replica()(first, { isTest: true })).toBe('joined');
  expect([...plane.objects]).toEqual(before);
});

test('a token with no room to remember an unjoin is revoked', async () => {
  const plane = await startPlane();
  const room = 1_000_000 - JSON.stringify(await plane.read()).length;
  await plane.change({ barred: { names: ['x'.repeat(room - 2)], clusterUIDs: [] } });
  expect((await plane.read()).isRevoked).toBe(false);
  await plane.unjoin('store-1');
  expect(await plane.replica()()).toContain('was revoked');
});

test('a damaged record lets nobody in', async () => {
  const plane = await startPlane();
  const data = encodeSecret({ 'token.json': JSON.stringify({ ...(await plane.read()), maxUses: 'many' }) });
  plane.put({ ...plane.objects.get(tokenSecretName(plane.id)), data });
  expect(await plane.replica()()).toContain('does not know this');
});
