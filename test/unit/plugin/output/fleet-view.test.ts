import { expect, test } from 'vitest';
import { FleetView } from '../../../../plugin/output/fleet-view.ts';
import { listOf, resource, row } from '../../support/watch-events.ts';

function viewOfOneCluster() {
  const view = new FleetView();
  const tell = (...events: object[]) =>
    events
      .flatMap((event) => [...view.take({ cluster: 'a', feed: 'pods', ...event } as never)])
      .map((update) =>
        update.type === 'rows'
          ? update.page.rows[0]!.change
          : update.type === 'status' && update.status.state,
      );
  const feeds = { type: 'feeds', feeds: [{ key: 'pods', resource }], unserved: [], failedGroups: [] };
  tell({ type: 'selected', clusters: [{ name: 'a', id: '1' }], hidden: 0 }, feeds, ...listOf([row('x', 1)]));
  return { tell, feeds, versions: () => view.position().clusters[0]!.versions };
}

test('half a list deletes nothing, and is not resumed from', () => {
  const { tell, versions } = viewOfOneCluster();
  expect(versions()).toEqual([['pods', '9']]);
  const lost = { type: 'lost', fault: { reason: 'Offline', message: '' }, canResume: false };
  expect(tell(...listOf([]).slice(0, 3), lost)).toEqual(['stale']);
  expect(versions()).toEqual([]);
});

test('after an unreadable page a cluster is stale until a new list', () => {
  const { tell } = viewOfOneCluster();
  const broken = { type: 'changes', bytes: Buffer.from('no'), resourceVersion: '10' };
  expect(tell(broken, { type: 'synced', resourceVersion: '11' })).toEqual(['stale']);
  expect(tell(...listOf([row('x', 2)]))).toEqual(['MODIFIED', 'fresh']);
});

test('a resource that leaves the catalogue is deleted only if discovery worked', () => {
  const { tell, feeds } = viewOfOneCluster();
  expect(tell({ ...feeds, feeds: [], failedGroups: [''] })).toEqual(['stale']);
  expect(tell({ ...feeds, feeds: [] })).toEqual(['DELETED', 'fresh']);
});

test('a reader that fell behind is told so, and the hub is not blamed', () => {
  const view = new FleetView();
  const selected = { type: 'selected', clusters: [{ name: 'a', id: '1' }], hidden: 0 };
  const events = [selected, { type: 'disconnected', message: 'it fell behind', fellBehind: true }, selected];
  expect(events.flatMap((event) => [...view.take(event as never)])).toMatchObject([
    { line: expect.stringMatching(/^warning: it fell behind; resuming/) },
    { cluster: 'a', status: { reason: 'HubUnreachable' } },
  ]);
});
