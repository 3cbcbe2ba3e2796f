import { expect, onTestFinished, test } from 'vitest';
import { MemberCaches } from '../../../../../../agent/hub/controllers/placement/caches.ts';
import { MemberClient } from '../../../../../../agent/hub/controllers/placement/member-client.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { Scope } from '../../../../../../shared/base/runtime.ts';
import { packPage } from '../../../../../../shared/member/page.ts';
import { renderCopy } from '../../../../../../shared/placement/render.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const kind = { apiVersion: 'v1', kind: 'ConfigMap' };
const configMaps = { group: '', version: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };
const metadata = { name: 'web', namespace: 'shop', uid: 'web' };

/** A member that holds copies with these `names`, and whose watch is silent until `cut` is called. */
function start() {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const state = { resources: [configMaps], names: ['a'], listed: [], isConfined: false, cut: (_error) => {} };
  const member = {
    catalogue: async () => ({ resources: state.resources, failedGroups: [] }),
    async *list({ namespace = 'all' }) {
      state.listed.push(namespace);
      if (state.isConfined && namespace === 'all') throw new FedError('Forbidden', 'only in shop');
      const rows = state.names.map((name) => ({
        object: renderCopy({ ...kind, metadata: { name } }, { metadata, version: { stamp: 0, revision: 1 } }),
      }));
      yield { type: 'chunk', bytes: await packPage({ rows }) };
      yield { type: 'page', resourceVersion: '1' };
    },
    async *watch(_request, signal) {
      signal.addEventListener('abort', () => state.cut(signal.reason));
      yield await new Promise((_, reject) => (state.cut = reject));
    },
  };
  const client = new MemberClient({ member, health: { timers: {} } }, { clock, signal: life.signal });
  const caches = new MemberCaches(client, { add() {} });
  return { clock, state, acquire: () => caches.acquire('shop', kind, 'web') };
}

test('a cache whose watch is cut is not live again until it has listed anew', async () => {
  const { clock, state, acquire } = start();
  const cache = acquire();
  const viewAfter = async (ms: number) => {
    await clock.advance(ms);
    return [cache.state.type, ...cache.ownedBy('web', 'shop').map(({ name }) => name)];
  };
  expect(await viewAfter(0)).toEqual(['live', 'a']);
  state.names = ['b'];
  state.cut(new FedError('TunnelDown', 'the tunnel has closed'));
  expect(await viewAfter(0)).toEqual(['lost', 'a']);
  expect(await viewAfter(1000)).toEqual(['live', 'b']);
});

test('a cache that has been released is no longer live', async () => {
  const { clock, acquire } = start();
  const cache = acquire();
  await clock.advance(0);
  expect(cache.state.type).toBe('live');
  cache.release('web');
  await clock.advance(0);
  expect(cache.state.type).toBe('lost');
});

test('a kind that is not served is looked for again after 10 s', async () => {
  const { clock, state, acquire } = start();
  state.resources = [];
  const cache = acquire();
  await clock.advance(0);
  state.resources = [configMaps];
  await clock.advance(9999);
  expect(cache.state).toMatchObject({
    type: 'unserved',
    error: { message: 'ConfigMap of v1 is not served there' },
  });
  await clock.advance(1);
  expect(cache.state.type).toBe('live');
});

test('a kind that is forbidden across namespaces gets a cache for the namespace alone', async () => {
  const { clock, state, acquire } = start();
  state.isConfined = true;
  acquire();
  await clock.advance(5000);
  const narrow = acquire();
  await clock.advance(0);
  expect([state.listed, narrow.state.type]).toEqual([['all', 'shop'], 'live']);
});
