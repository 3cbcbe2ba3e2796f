import { expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../../../shared/base/json.ts';

test('a long integer is found wherever JSON can have one', () => {
  for (const json of ['[9007199254740993]', '[1,\n -9007199254740993]', '{"a": 123456789012345678901}']) {
    expect(stringifyJson(parseJson(json))).toBe(json.replaceAll(/\s/g, ''));
  }
});
