import { expect, test } from 'vitest';
import { toInertJson } from '../../../../shared/base/escape-text.ts';

test("an agent's text stays text in JSON", () => {
  const value = { message: 'a\n\u001b[2J\u009b\u202e' };
  expect(toInertJson(value)).toMatch(/^[\n -~]*$/);
  expect(JSON.parse(toInertJson(value))).toEqual(value);
});
