import { text } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, test } from 'vitest';
import { alignTable, formatCell } from '../../../../plugin/output/table.ts';

test.each([
  ['one\nfake row', 'one...'],
  ['\u001b[2J\u0007\u009b\u202e\t', '^[[2J\\u0007\\u009b\\u202e\\t'],
  [9007199254740993n, '9007199254740993'],
  [false, 'false'],
  [0, '0'],
  [[1, null, { b: 'x', a: 0.5 }], '[1 <nil> map[a:0.5 b:x]]'],
])('cell %# is one inert line', (cell, expected) => {
  expect(formatCell(cell)).toBe(expected);
});

describe('on a terminal', () => {
  const pipe = { width: Infinity, hasColour: false };
  const draw = (rows: string[][], width: number, hasColour = false, noHeaders = false) =>
    text(alignTable(rows, { screen: { width, hasColour }, noHeaders }));
  const pods = [
    ['NAME', 'READY', 'STATUS', 'AGE', 'STALE'],
    ['日本', '0/1', 'CrashLoopBackOff', '5m'],
    ['web', '1/1', 'Running', '5m', '12m'],
    ['job', '0/1', 'Completed', '5m'],
  ];

  test('colour moves no column', async () => {
    expect(stripVTControlCharacters(await draw(pods, 80, true))).toBe(
      await text(alignTable(pods, { screen: pipe })),
    );
  });

  test('states have colours, also with no headers, but a stale Running does not look healthy', async () => {
    const lines = (await draw(pods, 80, true, true)).replaceAll('\u001b', '').split('\n');
    expect(lines[0]).toMatch(/\[33m0\/1\[0m +\[31mCrashLoopBackOff\[0m/);
    expect(lines[1]).toMatch(/\[2mRunning\[0m.*\[33m12m/);
    expect(lines[2]).toMatch(/^job +0\/1 +\[32mCompleted/);
  });

  test('columns move closer together if the table then fits', async () => {
    const headerAt = async (width: number) => (await draw(pods, width)).split('\n')[0];
    expect((await headerAt(45))?.length).toBe(45);
    expect(await headerAt(44)).toBe('NAME  READY  STATUS            AGE  STALE');
    expect(await headerAt(40)).toBe('NAME READY STATUS           AGE STALE');
    expect(await headerAt(36)).toBe(await headerAt(45));
  });

  const message = 'one two three four five six seven eight nine ten';
  const events = [
    ['NAME', 'MESSAGE', 'STALE'],
    ['web-0', message, '12m'],
    ['web-1', 'short'],
  ];

  test('a message goes last, and is wrapped beside its row', async () => {
    expect((await draw(events, 44)).split('\n')).toEqual([
      'NAME    STALE   MESSAGE',
      'web-0   12m     one two three four five six',
      '                seven eight nine ten',
      'web-1           short',
      '',
    ]);
  });

  test('a message with no room beside its row goes under it', async () => {
    expect(await draw(events, 30)).toContain('web-0   12m\n  one two three four five six\n  seven');
  });

  test('the subject of a message goes before it, if the row has no room for it', async () => {
    const rows = [
      ['REASON', 'OBJECT', 'COUNT', 'MESSAGE'],
      ['BackOff', 'Pod/checkout-74bf79d84b-q8d4z', '3', 'it crashed'],
    ];
    expect(await draw(rows, 42)).toBe(
      'REASON    COUNT\nBackOff   3\n  Pod/checkout-74bf79d84b-q8d4z: it\n  crashed\n',
    );
    expect(await draw(rows, 80)).toMatch(/q8d4z +3 +it crashed\n$/);
  });

  test('a pipe keeps the order of the columns, and whole lines', async () => {
    expect(await text(alignTable(events, { screen: pipe }))).toContain(`\nweb-0   ${message}   12m\n`);
  });
});
