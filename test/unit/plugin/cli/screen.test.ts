import { expect, test } from 'vitest';
import { formatLine } from '../../../../plugin/cli/results.ts';
import { screenOf, wrap } from '../../../../plugin/cli/screen.ts';

const terminal = { isTTY: true, columns: 100 };

test.each([
  ['a pipe, whatever the variables', {}, { COLUMNS: '80', FORCE_COLOR: '1' }, Infinity, false],
  ['a terminal', terminal, { NO_COLOR: '' }, 100, true],
  ['NO_COLOR', terminal, { NO_COLOR: '0' }, 100, false],
  ['a dumb terminal', terminal, { TERM: 'dumb' }, 100, false],
  ['COLUMNS', terminal, { COLUMNS: '60' }, 60, true],
  [
    'a terminal with no size, and nonsense in COLUMNS',
    { isTTY: true, columns: 0 },
    { COLUMNS: '-3' },
    80,
    true,
  ],
])('the screen of %s', (_, stream, env, width, hasColour) => {
  expect(screenOf(stream, env)).toEqual({ width, hasColour });
});

test('a suggested command is never broken', () => {
  const text =
    'the hub is down; check it with: kubectl get apiservice a, and kubectl get pods -n b; then try again';
  expect(wrap(text, 20)).toEqual([
    'the hub is down;',
    'check it with:',
    'kubectl get apiservice a,',
    'and',
    'kubectl get pods -n b;',
    'then try again',
  ]);
});

test('a message of nothing but spaces costs no time', () => {
  expect(wrap(`a${' '.repeat(100_000)}b${' '.repeat(100_000)}`, 80)).toEqual(['a', 'b']);
});

test("a warning's level has a colour, and the cluster's own escapes stay text", () => {
  const line = 'warning: eu-1 is missing: \u001b[2J\nerror: forged';
  expect(formatLine(line, { width: 30, hasColour: true })).toBe(
    '\u001b[33mwarning:\u001b[0m eu-1 is missing:\n  ^[[2J\\nerror: forged\n',
  );
  expect(formatLine(line, screenOf({}))).toBe('warning: eu-1 is missing: ^[[2J\\nerror: forged\n');
});
