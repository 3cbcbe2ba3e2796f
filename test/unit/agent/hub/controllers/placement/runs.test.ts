import { expect, test } from 'vitest';
import { summarize } from '../../../../../../agent/hub/controllers/placement/caches.ts';
import { type RunOutcome, RunTracker } from '../../../../../../agent/hub/controllers/placement/runs.ts';
import type { WriteTarget } from '../../../../../../agent/hub/controllers/placement/writes.ts';
import { job } from '../../../../../e2e/support/placements.ts';
import { fakeApi } from '../../../../support/fake-api.ts';

test('a run is created once though its dry run is repeated after it was recorded', async () => {
  const created: string[] = [];
  const resource = { group: 'batch', version: 'v1', plural: 'jobs', namespaced: true };
  const api = fakeApi(({ path, query, body }) => {
    if (!query.dryRun) created.push(path);
    return body;
  });
  const target = {
    namespace: 'default',
    checkCurrent() {},
    cache: { state: { type: 'live', resource }, get() {}, recordWrite() {}, summarize },
    client: { resourceFor: (_placement, ...where) => api.resource(...where) },
  } as unknown as WriteTarget;
  const tracker = new RunTracker();
  const query = { object: 'Job/once', hash: 'h', copy: undefined, mayStart: true, render: () => job('once') };
  const view = (recorded?: RunOutcome) => tracker.view({ ...query, recorded });

  const [first, overlapping] = [view(), view()];
  await first.write!(target);
  tracker.permit(view().start!);
  await overlapping.write!(target);
  expect(created).toEqual([]);

  await view('Started').write?.(target);
  await view('Started').write?.(target);
  expect(created).toHaveLength(1);
});
