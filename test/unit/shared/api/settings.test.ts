import { expect, test } from 'vitest';
import { parseCacheSize, parseRemember } from '../../../../shared/api/settings.ts';

test('the settings refuse Secrets and sizes that are none', () => {
  for (const text of ['secrets', 'pods,Secret', 'secrets.v1.'])
    expect(() => parseRemember(text)).toThrow('Secrets');
  for (const text of ['0', '1GB', '5000m', '1T', '1e6', '-1', ''])
    expect(() => parseCacheSize(text)).toThrow('not a size');
  expect(['1.5Ki', '2M', '7', '2K', '2ki'].map(parseCacheSize)).toEqual([1536, 2_000_000, 7, 2000, 2048]);
});
