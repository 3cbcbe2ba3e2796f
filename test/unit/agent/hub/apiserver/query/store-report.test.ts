import { expect, test } from 'vitest';
import { createStoreCheck, visibleStore } from '../../../../../../agent/hub/apiserver/query/store-report.ts';
import { storeProblems } from '../../../../../../shared/api/store-health.ts';
import { remedyFor } from '../../../../../../shared/diagnose/remedy.ts';
import { HubLab } from '../../../../support/hub-lab.ts';

const healthy = { kind: 's3', settings: { bucket: 'logs', prefix: '' }, isChecked: true, bytes: 1, limit: 2 };
const faulty = (reason: string) => ({ ...healthy, problem: { reason, message: 's3://logs is in trouble' } });
const rightsOf = (isAdmin: boolean) => ({ mayReadSettings: async () => isAdmin });

/** Asks a healthy replica, beside one with this health. Without any, that one is of an old version. */
async function checkBeside(health: object | undefined, isAdmin = true) {
  const lab = new HubLab();
  const [asked, other] = await lab.startRanked(2);
  const check = createStoreCheck(asked.peers, { health: healthy });
  if (health) createStoreCheck(other.peers, { health });
  const call = { rights: rightsOf(isAdmin), clock: lab.clock, signal: lab.life.signal };
  const [result] = await Promise.all([check(call), lab.clock.advance(100)]);
  return { ...result, other: other.name };
}

test.each(storeProblems)("another replica's %s is a warning with its own remedy", async (reason) => {
  const { other, ...check } = await checkBeside(faulty(reason));
  const message = `replica ${other}: s3://logs is in trouble`;
  expect(check).toMatchObject({ status: 'warn', reason: `Store${reason}`, message });
  expect(check.remedy).not.toBe(remedyFor('hub', 'HubDown'));
});

test.each([
  ['is healthy', healthy, 'pass'],
  ['is too old to report a store', undefined, 'skip'],
  ['has not tried its store yet', { ...healthy, isChecked: false }, 'skip'],
  ['has a problem that only a later version knows', faulty('Other'), 'skip'],
])('the other replica %s', async (_, health, status) => {
  expect(await checkBeside(health)).toMatchObject({ status });
});

test("a user who may not read the settings learns of the fault, but not the bucket's name", async () => {
  const check = await checkBeside(faulty('Full'), false);
  const health = await visibleStore(faulty('Full'), rightsOf(false));
  expect([check.reason, health.problem.reason]).toEqual(['StoreFull', 'Full']);
  expect(JSON.stringify([check, health, await visibleStore(healthy, rightsOf(false))])).not.toContain('logs');
});
