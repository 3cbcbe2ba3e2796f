import { expect, test } from 'vitest';
import { findObstacle } from '../../../../../plugin/commands/setup/store-rollout.ts';

const settings = { bucket: 'logs', prefix: 'fed/', secret: 'keys' };
const good = { name: 'a', state: 'Ready', version: '0.1.0', store: { settings, isChecked: true } };
const withStore = (store: object) => ({ ...good, name: 'b', store: { ...good.store, ...store } });
const withProblem = (reason: string) => withStore({ problem: { reason, message: 'the cause' } });
const silent = { name: 'c', state: 'NoAnswer' };

test.each([
  ['uses it', good],
  ['is on its way out', { name: 'b', state: 'Draining' }],
  ["finds another fleet's files there", withProblem('UnknownKey')],
])('the bucket works if the other replica %s', (_, other) => {
  expect(findObstacle([good, other], settings)).toBeUndefined();
});

test.each([
  ['is refused', withProblem('Unavailable'), 'the cause'],
  ['has not tried it', withStore({ isChecked: false }), 'not answered yet'],
  ['is still healthy on its directory', withStore({ settings: undefined }), 'another store'],
  [
    'is still healthy with another Secret',
    withStore({ settings: { ...settings, secret: 'old' } }),
    'another store',
  ],
  ['is too old', { ...good, name: 'b', store: undefined }, 'newer image'],
])('the bucket does not work if the other replica %s', (_, other, cause) => {
  const message = expect.stringMatching(`^replica b: .*${cause}`);
  expect(findObstacle([good, silent, other], settings)).toEqual({ message, isCertain: true });
});

test('a replica that does not answer proves nothing, and neither does the lack of any', () => {
  for (const replicas of [[good, silent], []])
    expect(findObstacle(replicas, settings)).toMatchObject({ isCertain: false });
});
