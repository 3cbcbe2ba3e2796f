import { expect, test } from 'vitest';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { HubLab } from '../../../support/hub-lab.ts';

const claims = { sub: 'eu-1', agent: 'one' };

/** The first of three replicas has asked an agent for a diagnosis. */
async function ask(before = (_replicas) => {}) {
  const lab = new HubLab();
  const replicas = await lab.startRanked(3);
  before(replicas);
  const asking = new Scope();
  const outcomes = [];
  replicas[0].host.heartbeatRequests
    .ask(claims, 'diagnose', asking.signal, () => outcomes.push('collected'))
    .then(
      ({ checks }) => outcomes.push(checks),
      ({ code }) => outcomes.push(code),
    );
  /** A heartbeat lands on this replica. Resolves with the request in its reply. */
  async function beat(index: number, answer?, agent = claims, kind = 'diagnose') {
    await lab.clock.advance(0);
    const id = replicas[index].host.heartbeatRequests.exchange(agent, kind, answer);
    await lab.clock.advance(0);
    return id;
  }
  return { asking, outcomes, beat };
}

test('each heartbeat lands on another replica, and the request ends on all of them with its answer', async () => {
  const { outcomes, beat } = await ask();
  const id = await beat(1);
  expect([id, await beat(0), outcomes]).toEqual([expect.any(String), id, ['collected']]);
  expect(await beat(2, { id, checks: 'found' })).toBeUndefined();
  expect(outcomes).toEqual(['collected', 'found']);
  expect([await beat(0), await beat(1), await beat(2)]).toEqual([undefined, undefined, undefined]);
});

test('a request is for one agent of one cluster, and takes no answer to an earlier one', async () => {
  const { outcomes, beat } = await ask();
  expect(await beat(1, undefined, { ...claims, agent: 'two' })).toBeUndefined();
  expect(await beat(1, undefined, { ...claims, sub: 'eu-2' })).toBeUndefined();
  expect(await beat(1, undefined, claims, 'readLeases')).toBeUndefined();
  expect(await beat(1, { id: 'earlier', checks: 'stale' })).toEqual(expect.any(String));
  expect(outcomes).toEqual(['collected']);
});

test('a request that is withdrawn is sent by no replica', async () => {
  const { asking, outcomes, beat } = await ask();
  await beat(1);
  asking.abort();
  expect([await beat(0), await beat(1), await beat(2)]).toEqual([undefined, undefined, undefined]);
  expect(outcomes).toEqual(['collected', 'Cancelled']);
});

test.for([
  ['has crashed', (replica) => replica.crash()],
  ['is paused', (replica) => replica.gate.close()],
])('a replica that %s holds up no answer', async ([, lose]) => {
  const { outcomes, beat } = await ask((replicas) => lose(replicas[1]));
  await beat(2, { id: await beat(2), checks: 'found' });
  expect(outcomes).toEqual(['collected', 'found']);
});
