import { expect, test, vi } from 'vitest';
import { RbacAuthorizer } from '../../../../../../agent/hub/apiserver/auth/rbac.ts';
import {
  recheckEveryMs,
  Sessions,
  unconfirmedLimitMs,
} from '../../../../../../agent/hub/apiserver/auth/sessions.ts';
import { Config } from '../../../../../../agent/hub/config/index.ts';
import { checkInitFlags, mergeInitSettings } from '../../../../../../plugin/commands/setup/hub-settings.ts';
import { abortable, Scope } from '../../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const hourMs = 3_600_000;
const pods = { verb: 'watch', resource: 'pods', namespace: 'shop' };
const never = () => new Promise(() => {});
const refused = () => Promise.reject(new Error('connection refused'));

/** `plane.allows` answers each review, and `open` starts a request that has read the given clusters. */
function startSessions() {
  const [clock, settings, log] = [new ManualClock(), new Config(), { error: vi.fn<() => void>() }];
  const plane = { reviews: 0, allows: (_attributes, _caller): unknown => true };
  const api = {
    async json({ body: { spec }, signal }) {
      plane.reviews++;
      const answer = Promise.resolve(plane.allows(spec.resourceAttributes, spec));
      return { status: { allowed: await abortable(answer, signal) } };
    },
  };
  const sessions = new Sessions(api, settings, { clock, log, signal: new Scope().signal });
  async function open({ clusters = ['eu-1'], groups = ['sre'], isStream = true, access = pods } = {}) {
    const scope = new Scope();
    const rights = new RbacAuthorizer(api, { user: 'alice', groups }, scope.signal);
    sessions.supervise(rights, scope, isStream);
    for (const cluster of clusters) await rights.allows(cluster, access);
    return Object.assign(scope, { rights });
  }
  function setLimit(maxSession: string) {
    settings.current = { maxSession };
    settings.changes.notify();
  }
  return { clock, plane, log, open, setLimit };
}

const endOf = ({ signal }: Scope) => signal.reason && `${signal.reason.code}: ${signal.reason.message}`;

test.each([
  ['the verb', ({ verb }) => verb !== 'get'],
  ['use', ({ verb }) => verb !== 'use'],
  ['clusters/proxy', ({ resource }) => resource !== 'clusters'],
])('an exec that has run for an hour ends within 30 s of losing %s', async (_, allows) => {
  const { clock, plane, open } = startSessions();
  const exec = await open({ access: { ...pods, verb: 'get', subresource: 'exec' } });
  await clock.advance(hourMs);
  expect(endOf(exec)).toBeUndefined();
  plane.allows = allows;
  await clock.advance(29_000);
  expect(endOf(exec)).toMatch(/^Forbidden: your rights in cluster "eu-1" were revoked/);
});

test('a revoked cluster ends the streams that read it, and no others', async () => {
  const { clock, plane, open } = startSessions();
  plane.allows = ({ name }) => ['eu-1', 'us-1'].includes(name);
  const both = await open({ clusters: ['eu-1', 'us-1'] });
  const other = await open({ clusters: ['eu-1', 'hidden'] });
  plane.allows = ({ name }) => name === 'eu-1';
  await clock.advance(recheckEveryMs);
  expect([both, other].map(endOf)).toEqual([expect.stringContaining('"us-1"'), undefined]);
});

test('a grant for every cluster is narrowed, and a cluster that joins later stays closed to an open watch', async () => {
  const { clock, plane, open } = startSessions();
  const watch = await open();
  plane.allows = ({ name }) => name === 'eu-1';
  await clock.advance(recheckEveryMs);
  expect([endOf(watch), await watch.rights.allows('us-1', pods)]).toEqual([undefined, false]);
});

test('one user name with other groups is checked apart', async () => {
  const { clock, plane, open } = startSessions();
  const streams = [await open(), await open({ groups: ['dev'] })];
  plane.allows = (_, { groups }) => groups.includes('sre');
  await clock.advance(recheckEveryMs);
  expect(streams.map(({ signal }) => signal.aborted)).toEqual([false, true]);
});

test('a hundred streams of one caller cost the reviews of one, and closed ones cost nothing', async () => {
  const { clock, plane, open } = startSessions();
  const streams = await Promise.all(Array.from({ length: 100 }, () => open()));
  plane.reviews = 0;
  await clock.advance(recheckEveryMs);
  expect(plane.reviews).toBe(2);
  for (const stream of streams) stream.abort();
  await clock.advance(recheckEveryMs);
  expect([plane.reviews, clock.pending]).toEqual([2, 0]);
});

test.each([
  ['fail', refused],
  ['hang', never],
])('while reviews %s, a stream outlives a blip but not an outage', async (_, broken) => {
  const { clock, plane, open } = startSessions();
  const stream = await open();
  for (let blips = 0; blips < 3; blips++) {
    plane.allows = broken;
    await clock.advance(60_000);
    plane.allows = () => true;
    await clock.advance(recheckEveryMs);
  }
  expect(endOf(stream)).toBeUndefined();
  plane.allows = broken;
  await clock.advance(unconfirmedLimitMs);
  expect(endOf(stream)).toMatch(/^Unavailable: the hub could not check your rights/);
});

test("one cluster's review that fails does not hide another's refusal", async () => {
  const { clock, plane, open } = startSessions();
  const stream = await open({ clusters: ['eu-1', 'us-1'] });
  plane.allows = ({ name }) => name === 'eu-1' && refused();
  await clock.advance(recheckEveryMs);
  expect(endOf(stream)).toMatch(/^Forbidden.*"us-1"/);
});

test('a stream ends after four hours, and a list does not', async () => {
  const { clock, open } = startSessions();
  const [stream, list] = [await open(), await open({ isStream: false })];
  await clock.advance(4 * hourMs - 1);
  expect(endOf(stream)).toBeUndefined();
  await clock.advance(1);
  expect([stream, list].map(endOf)).toEqual([expect.stringMatching(/after 4h .*--max-session/), undefined]);
});

test('a new limit holds for open streams too, and one that is not valid is ignored', async () => {
  const { clock, log, open, setLimit } = startSessions();
  const old = await open();
  await clock.advance(120_000);
  const young = await open();
  setLimit('1m');
  setLimit('soon');
  await clock.advance(0);
  expect([old, young].map(endOf)).toEqual([expect.stringContaining('after 1m'), undefined]);
  expect(log.error).toHaveBeenCalledWith(expect.stringContaining('"soon"'));
  setLimit('');
  await clock.advance(hourMs);
  expect(endOf(young)).toBeUndefined();
});

test('init checks --max-session, keeps it when it is left out, and clears it when it is empty', () => {
  for (const maxSession of ['0', '4', '-1h', '1d', '500ms', '169h'])
    expect(() => checkInitFlags({ maxSession })).toThrow('--max-session');
  const after = (flags) =>
    mergeInitSettings({ image: 'a', maxSession: '1h' }, checkInitFlags(flags)).maxSession;
  expect([{}, { maxSession: '8h' }, { maxSession: '' }].map(after)).toEqual(['1h', '8h', '']);
});
