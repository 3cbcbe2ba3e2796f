import { expect, test } from 'vitest';
import { checkInitFlags, mergeInitSettings } from '../../../../../plugin/commands/setup/hub-settings.ts';
import { refusal } from '../../../support/refusal.ts';

const inside = { image: 'a', hubUrl: 'https://hub', expose: 'loadbalancer' };
const outside = { image: 'a', externalHub: 'hub:1' };
const settle = (stored: object, flags: object) => mergeInitSettings(stored, checkInitFlags(flags));

test.each([
  [inside, {}, inside],
  [outside, {}, outside],
  [inside, { image: 'b' }, { ...inside, image: 'b' }],
  [inside, { expose: 'none', hubUrl: '' }, { image: 'a', expose: '', hubUrl: '' }],
  [inside, { externalHub: 'hub:1' }, { ...outside, hubUrl: 'https://hub' }],
  [outside, { image: 'b' }, { image: 'b' }],
  [outside, { image: '' }, { ...outside, image: '' }],
])('%j with the flags %j is %j', (stored, flags, settings) => {
  expect(settle(stored, flags)).toEqual(settings);
});

test.each([
  [{ image: 'a', externalHub: 'hub:1' }, /not both/],
  [{ externalHub: 'hub:1', expose: 'loadbalancer' }, /--expose is for/],
  [{ image: 'a b' }, /not an image/],
  ...['hub', 'hub:0', 'hub:65536', 'https://hub:1', '[::1]:1'].map((externalHub) => [
    { externalHub },
    /and a port/,
  ]),
] as [object, RegExp][])('%j is refused', (flags, message) => {
  expect(() => settle({}, flags)).toThrow(refusal(message));
});
