import { expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { sleep } from '../../../../shared/base/runtime.ts';
import { Reflector, type ReflectorOptions } from '../../../../shared/member/reflector.ts';
import type { Store } from '../../../../shared/member/store.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const resource = { group: '', version: 'v1', plural: 'pods', kind: 'Pod', namespaced: true };
const request = { resource, table: false, detail: 'metadata', timeoutMs: 10_000, renewMs: 10_000 } as never;

/** A reflector on a member whose watches fail with what `fail` returns, and a record of what its store was told. */
function reflect(
  fail: () => FedError | undefined,
  options: Partial<ReflectorOptions> = {},
  overrides: Partial<Store> = {},
) {
  const clock = new ManualClock();
  const stop = new AbortController();
  const seen: string[] = [];
  const member = {
    async *list() {
      yield { type: 'chunk', bytes: Buffer.from('a') };
      yield { type: 'page', items: 0, resourceVersion: '7' };
    },
    async *watch({ resourceVersion }, signal) {
      const error = fail();
      if (error) throw error;
      yield { type: 'synced', resourceVersion };
      await sleep(clock, Infinity, signal);
      signal.throwIfAborted();
    },
  } as never;
  const note = (what: string) => void seen.push(what);
  const store: Store = {
    replace: () => ({
      add: (page) => note(`page ${page.toString()}`),
      commit: (version) => note(`listed ${version}`),
    }),
    apply: () => note('changes'),
    synced: (version) => note(`synced ${version}`),
    lost: ({ error, canResume, isRestart }) =>
      note(`${isRestart ? 'restart' : canResume ? 'resume' : 'relist'} after ${error.code}`),
    ...overrides,
  };
  const reflector = new Reflector({
    member,
    request,
    resourceVersion: '5',
    clock,
    signal: stop.signal,
    ...options,
  });
  const done = reflector.run(store).catch((error) => stop.signal.aborted || note(`ended by ${error.code}`));
  async function after(ms: number) {
    await clock.advance(ms);
    stop.abort();
    await done;
    expect(clock.pending).toBe(0);
    return seen;
  }
  return { reflector, clock, seen, after };
}

function once(code: FedError['code']) {
  const errors = [new FedError(code, 'no')];
  return () => errors.pop();
}

const never = () => undefined;
const newList = ['page a', 'listed 7', 'synced 7'];

test.for([
  ['TunnelDown', ['resume after TunnelDown', 'synced 5']],
  ['Expired', newList],
  ['APIServerDown', ['relist after APIServerDown', ...newList]],
  ['ContextUnreachable', ['relist after ContextUnreachable', ...newList]],
] as const)('after %s comes %s', async ([code, expected]) => {
  expect(await reflect(once(code)).after(5000)).toEqual(expected);
});

test('a member whose watches always expire is listed once a second', async () => {
  const seen = await reflect(() => new FedError('Expired', 'no')).after(4500);
  expect(seen.filter((what) => what === 'listed 7')).toHaveLength(5);
});

test('a list that makes no progress times out', async () => {
  const member = {
    async *list(_, signal) {
      yield { type: 'progress' };
      await new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    },
  } as never;
  const { after } = reflect(never, { member, resourceVersion: undefined });
  expect(await after(15_000)).toEqual(['relist after Timeout']);
});

test('the request is made again after a restart, and not after other failures', async () => {
  const errors = [new FedError('NotFound', 'no'), new FedError('TunnelDown', 'no')];
  const signals: AbortSignal[] = [];
  const { clock, seen, after } = reflect(() => errors.pop(), {
    request: async (signal) => (signals.push(signal), request),
    restartsOn: ({ code }) => code === 'NotFound',
  });
  await clock.advance(5000);
  expect(seen).toEqual(['resume after TunnelDown', 'restart after NotFound', ...newList]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  await after(0);
});

test('a request that cannot be made is reported, and tried again after the delay of the policy', async () => {
  const { after } = reflect(never, {
    request: () => Promise.reject(new FedError('Expired', 'no')),
    delay: (_, failures) => 10_000 * failures,
  });
  expect(await after(35_000)).toEqual(Array(3).fill('restart after Expired'));
});

test('a store that refuses an event gets a new list', async () => {
  const refusal = once('ProtocolError');
  const synced = () => {
    const error = refusal();
    if (error) throw error;
  };
  const seen = await reflect(never, {}, { synced }).after(5000);
  expect(seen).toEqual(['restart after ProtocolError', 'page a', 'listed 7']);
});

test('a store ends the run by throwing from lost', async () => {
  const lost = ({ error }) => Promise.reject(error);
  expect(await reflect(once('Forbidden'), {}, { lost }).after(5000)).toEqual(['ended by Forbidden']);
});

test.for([
  [new FedError('TooLarge', 'no'), ['synced 5', 'restart after TooLarge', ...newList]],
  [undefined, ['synced 5', ...newList]],
] as const)('a restart for %s interrupts a quiet watch', async ([error, expected]) => {
  const { reflector, clock, after } = reflect(never);
  await clock.advance(1000);
  reflector.restart(error);
  expect(await after(5000)).toEqual(expected);
});

test('a restart interrupts the wait for the next attempt', async () => {
  const { reflector, clock, after } = reflect(once('TunnelDown'), { delay: () => 60_000 });
  await clock.advance(1000);
  reflector.restart();
  expect(await after(1000)).toEqual(['resume after TunnelDown', ...newList]);
});
