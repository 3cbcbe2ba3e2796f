import { expect, test } from 'vitest';
import { parseMoment, resolveMoment } from '../../../../shared/base/moment.ts';
import { refusal } from '../../support/refusal.ts';

const hubNow = Date.parse('2027-01-02T12:00:00Z');
const settle = (text: string) => new Date(resolveMoment(parseMoment(text, '--at'), hubNow)).toISOString();

test.each([
  ['15m', '2027-01-02T11:45:00.000Z'],
  ['1h30m', '2027-01-02T10:30:00.000Z'],
  ['99999999999999999h', '1970-01-01T00:00:00.000Z'],
  ['2027-01-02T10:00:00Z', '2027-01-02T10:00:00.000Z'],
  ['2027-01-02t10:00:00.123456789z', '2027-01-02T10:00:00.123Z'],
  ['2027-01-02 12:30:00+05:30', '2027-01-02T07:00:00.000Z'],
  ['2027-01-01T23:00-08:00', '2027-01-02T07:00:00.000Z'],
])("%s is %s by the hub's clock", (text, expected) => {
  expect(settle(text)).toBe(expected);
});

test.each([
  ['2027-01-02T10:00:00', /no time zone; write 2027-01-02T10:00:00Z/],
  ['2027-01-02T12:00:01Z', /in the future, as the hub's clock reads 2027-01-02T12:00:00Z/],
  ['2026-02-30T10:00:00Z', /not a valid time/],
  ['2027-01-01T25:00:00Z', /not a valid time/],
  ['2027-01-01T10:00:00+99:00', /not a valid time/],
  ['0', /not in the past/],
  ...['', '15', '-15m', '1d', '10:00', '2027-01-02', 'yesterday'].map((text): [string, RegExp] => [
    text,
    /^--at: .* write it like 15m/,
  ]),
])('"%s" is refused', (text, why) => {
  expect(() => settle(text)).toThrow(refusal(why));
});
