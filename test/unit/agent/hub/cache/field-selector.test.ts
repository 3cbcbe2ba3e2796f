import { expect, test } from 'vitest';
import { parseFieldSelector } from '../../../../../agent/hub/cache/field-selector.ts';

test.for(['a', 'a=b=c', 'a=b\\', 'a=\\x'])('the field selector %s is not guessed at', (selector) => {
  expect(() => parseFieldSelector(selector)).toThrow('is not a field selector');
});
