import { expect, test } from 'vitest';
import { splitNames } from '../../../../plugin/cli/input.ts';

test('names may be lists with spaces, and a blank one does not stand for the fleet', () => {
  expect(splitNames(['eu-1, us-1', 'us-2'])).toEqual(['eu-1', 'us-1', 'us-2']);
  expect(() => splitNames([' '])).toThrow('name is empty');
});
