import { expect, test } from 'vitest';
import { planCompletion } from '../../../../../plugin/commands/complete/plan.ts';
import { readFilter } from '../../../../../plugin/commands/events/filter.ts';
import { eventCells, inOrder, lastSeen, versionOf } from '../../../../../plugin/commands/events/timeline.ts';
import { commands } from '../../../../../plugin/commands/index.ts';

const at = (second: number, fraction = '') => `2030-01-01T10:00:0${second}${fraction}Z`;
const event = (name: string, fields: object, resourceVersion = '1') => ({
  metadata: { name, resourceVersion, creationTimestamp: at(1) },
  ...fields,
});

test('events are ordered by the best time that each has, and then as their cluster stored them', () => {
  const events = [
    event('created', { lastTimestamp: null, eventTime: null }),
    event('first', { firstTimestamp: at(2), lastTimestamp: '0001-01-01T00:00:00Z' }),
    event('sooner', { firstTimestamp: at(0), eventTime: at(3, '.000100') }, '2'),
    event('later', { eventTime: at(3, '.000200') }),
    event('last', { eventTime: at(0, '.000000'), lastTimestamp: at(4) }, '9'),
    event('same second', { lastTimestamp: at(4) }, '10'),
    event('series', { lastTimestamp: at(0), series: { lastObservedTime: at(5, '.000000') } }),
  ];
  const entries = events.map((each) => ({
    each,
    cluster: 'a',
    at: lastSeen(each),
    version: versionOf(each),
  }));
  expect(inOrder(entries.toReversed()).map(({ each }) => each)).toEqual(events);
});

test('an event with no time, and a message of several lines, is still one whole row', () => {
  const odd = { metadata: { name: 'a' }, reason: 7, message: 'one\ntwo\u001b[2J\n' };
  expect(eventCells(odd, 0)).toEqual(['<unknown>', '', '', '/', 'one\\ntwo^[[2J']);
});

test.each([
  [{ types: ['Error'] }, 'give Normal, Warning or both'],
  [{ types: [] }, '--types is empty'],
  [{ since: '0' }, 'no event is that new'],
  [{ since: '' }, 'not a duration'],
  [{ for: 'web' }, 'write it like pod/web-0'],
  [{ for: '' }, 'write it like pod/web-0'],
])('%j is refused before any cluster is asked', (flags, advice) => {
  expect(() => readFilter({ timeout: '10s', ...flags })).toThrow(advice);
});

test("the shell completes --for with the fleet's objects", () => {
  expect(planCompletion(['events', '--for', 'pod/w'], commands)).toMatchObject({
    lookup: { of: 'objects', resource: 'pod' },
    kept: 'pod/',
  });
});
