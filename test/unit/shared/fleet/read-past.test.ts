import { expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { collectAnswer } from '../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../shared/fleet/query.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import type { Member, MemberCache } from '../../../../shared/member/member.ts';
import { pods } from '../../support/answers.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const at = Date.parse('2027-01-02T10:00:00Z');
const minute = 60_000;
const resources = [pods, { ...pods, plural: 'nodes', singular: 'node', kind: 'Node' }];

/** For each resource: how long before the moment the hub lost sight of it, or else nothing for no history. */
type History = Record<string, number | 'seen'>;

/** The member is down now, and has nothing but its history to answer from. */
async function readPast(
  history: History,
  query: Partial<FleetQuery> = {},
  { joinedAtMs = 0, may = true } = {},
) {
  const listPast: MemberCache['listPast'] = async function* ({ resource }, atMs) {
    const lostMs = history[resource.plural];
    if (lostMs === undefined) throw new FedError('NotRemembered', 'its history begins later');
    const fault = { code: 'TunnelDown', message: 'cut' } as const;
    yield { type: 'recalled', ...(lostMs === 'seen' ? { asOf: atMs } : { asOf: atMs - lostMs, fault }) };
    yield { type: 'chunk', bytes: Buffer.from('rows') };
    yield { type: 'page', items: 2 };
  };
  const knownCatalogue = { resources, failedGroups: [] };
  const member = { name: 'a', knownCatalogue, outage: new FedError('Offline', 'now'), cache: { listPast } };
  const targets = resources.map(({ plural }) => ({ resource: plural, names: [] }));
  const events = readFleet({
    members: [{ member: member as Member, exact: true, joinedAtMs }],
    query: { targets, table: false, detail: 'object', timeoutMs: 1000, at, ...query },
    authorizer: { allows: async (_, { resource }) => may || resource === 'pods', refusal: () => 'no' },
    clock: new ManualClock(),
    signal: new AbortController().signal,
  });
  const { coverage, parts } = (await collectAnswer(events)).clusters[0]!;
  expect(coverage.at).toBe('2027-01-02T10:00:00.000Z');
  return { ...coverage, parts: parts.length };
}

test('a moment that the hub saw is never fresh, and needs no --max-stale', async () => {
  expect(await readPast({ pods: 'seen', nodes: 'seen' })).toMatchObject({
    state: 'stale',
    reason: 'Past',
    asOf: '2027-01-02T10:00:00.000Z',
    ageSeconds: 0,
    items: 4,
  });
});

test('a gap in one list makes the cluster as old as that list was at the moment', async () => {
  expect(await readPast({ pods: 'seen', nodes: 5 * minute }, { maxStaleMs: 5 * minute })).toMatchObject({
    state: 'stale',
    reason: 'TunnelDown',
    asOf: '2027-01-02T09:55:00.000Z',
    ageSeconds: 300,
  });
});

test.each([
  [5 * minute, 4 * minute],
  [0, 0],
])('a gap of %i ms has no rows with a --max-stale of %i ms', async (lostMs, maxStaleMs) => {
  expect(await readPast({ pods: 'seen', nodes: lostMs }, { maxStaleMs })).toMatchObject({
    state: 'missing',
    reason: 'TunnelDown',
    message: expect.stringContaining('--max-stale'),
    parts: 0,
  });
});

test('a cluster without history says why, and its present outage is not the reason', async () => {
  expect(await readPast({ pods: 'seen' })).toMatchObject({ reason: 'NotRemembered', parts: 0 });
  expect(await readPast({}, {}, { joinedAtMs: at + minute })).toMatchObject({
    state: 'missing',
    reason: 'NotJoined',
    message: expect.stringContaining('2027-01-02T10:01:00Z'),
  });
});

test('history that is older than a restored MemberCluster is served', async () => {
  const coverage = await readPast({ pods: 'seen', nodes: 'seen' }, {}, { joinedAtMs: at + minute });
  expect(coverage.reason).toBe('Past');
});

test("the user's present rights apply to each list", async () => {
  const coverage = await readPast({ pods: 'seen', nodes: 'seen' }, {}, { may: false });
  expect(coverage).toMatchObject({ state: 'missing', reason: 'Forbidden', parts: 0 });
});
