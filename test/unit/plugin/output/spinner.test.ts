import { Writable } from 'node:stream';
import { afterEach, expect, test, vi } from 'vitest';
import { withSpinner } from '../../../../plugin/output/spinner.ts';

afterEach(() => vi.unstubAllEnvs());

/** What a spinner writes when the hub names `clusters` after `ms`. */
async function screenAfter(ms: number, clusters: string[], isTTY = true) {
  vi.stubEnv('CI', undefined);
  vi.stubEnv('TERM', 'xterm');
  let [screen, now] = ['', 0];
  const stream = new Writable({
    write(chunk, _, done) {
      screen += chunk;
      done();
    },
  });
  Object.assign(stream, { isTTY, cursorTo() {}, clearLine: () => (screen += '<cleared>') });
  async function ask(onWaiting) {
    now = ms;
    onWaiting(clusters);
  }
  await withSpinner(ask, stream as NodeJS.WriteStream, { now: () => now, after: () => () => {} });
  return screen;
}

test('a slow query names the clusters that it waits for, and then leaves a clean line', async () => {
  const screen = await screenAfter(1000, 'a b c d e f g'.split(' '));
  expect(screen).toMatch(/waiting for a, b, c, d, e and 2 more.*<cleared>$/);
});

test('a quick query, or one whose stderr is not a terminal, shows nothing', async () => {
  expect(await screenAfter(500, ['a'])).toBe('');
  expect(await screenAfter(5000, ['a'], false)).toBe('');
});
