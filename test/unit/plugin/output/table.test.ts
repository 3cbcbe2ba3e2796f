import { expect, test } from 'vitest';
import { formatCell } from '../../../../plugin/output/table.ts';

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
