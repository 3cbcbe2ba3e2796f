import { expect, test } from 'vitest';
import { TunnelMember } from '../../../../../agent/hub/links/tunnel-member.ts';
import { encodeRecord } from '../../../../../shared/base/byte-streams.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';

const { signal } = new Scope();

/** An agent that vouches for one mark. With none it is a 0.1.0 agent, which resumes from any version. */
function linkTo(own: string | undefined, roundTripMs: number) {
  const resourceVersion = own ? `7@${own}` : '7';
  async function* answer({ type, watch, mark }) {
    if (type === 'list') return yield encodeRecord({ type: 'page', items: 0, resourceVersion });
    if (watch.resourceVersion !== '7') throw new FedError('BadRequest', 'invalid resource version');
    if (own && mark !== own) throw new FedError('Expired', 'another history');
    yield encodeRecord({ type: 'synced', resourceVersion });
  }
  const open = (request) => {
    const life = new Scope();
    return Object.assign(answer(request), { signal: life.signal, [Symbol.dispose]: () => life.abort() });
  };
  return {
    roundTripMs,
    signals: { probe: { ok: true } },
    tunnel: { open, closed: signal, draining: signal },
  };
}

function memberWith(...links: ReturnType<typeof linkTo>[]) {
  const cluster = { name: 'a', isOwned: true, servingLinks: links, changes: new Notifier() };
  const member = new TunnelMember(cluster);
  const list = async (): Promise<string> => (await member.list({}, signal).next()).value.resourceVersion;
  const resume = (resourceVersion: string) =>
    member
      .watch({ resourceVersion }, signal)
      .next()
      .then(
        ({ value }) => value.resourceVersion,
        ({ code }) => code,
      );
  return { cluster, list, resume };
}

test.for([
  ['two agents', 'one', 'two'],
  ['two 0.1.0 agents', undefined, undefined],
  ['a 0.1.0 agent and its successor', undefined, 'two'],
  ['an agent and a 0.1.0 agent', 'one', undefined],
])('with %s, a watch resumes where its version came from, and nowhere else', async ([, first, second]) => {
  const { cluster, list, resume } = memberWith(linkTo(first, 1), linkTo(second, 2));
  const version = await list();
  cluster.servingLinks[0]!.roundTripMs = 3;
  expect(await resume(version)).toBe(version);
  cluster.servingLinks.shift();
  expect(await resume(version)).toBe('Expired');
  expect(await resume(await list())).toBe(await list());
});

test("a 0.1.0 agent's version does not resume after a failed probe", async () => {
  const { cluster, list, resume } = memberWith(linkTo(undefined, 1));
  const version = await list();
  for (const ok of [false, true]) {
    cluster.servingLinks[0]!.signals.probe.ok = ok;
    cluster.changes.notify();
  }
  expect(await resume(version)).toBe('Expired');
});

test('a version that a 0.1.0 hub handed out does not resume', async () => {
  expect(await memberWith(linkTo(undefined, 1)).resume('7')).toBe('Expired');
});
