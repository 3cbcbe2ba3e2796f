import { text } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import { expect, test } from 'vitest';
import { drawHistory, timelineOf } from '../../../../../plugin/commands/history/run.ts';

const hour = 3_600_000;
const change = (ms: number, state: string, message = 'why') => ({
  at: new Date(ms).toISOString(),
  state,
  reason: 'Cause',
  message,
});

async function draw(histories: Record<string, object[]>, from = 0, now = hour - 1) {
  const timelines = Object.entries(histories).map(([name, history]) => timelineOf(name, history, from));
  const output = await text(drawHistory(timelines, from, now));
  return {
    output,
    strips: output
      .split('\n')
      .slice(1, 1 + timelines.length)
      .map((line) => line.split(/ +/)[1]),
  };
}

test('an outage of a second, a time with no hub, and a cluster that joined late', async () => {
  const { output, strips } = await draw({
    'eu-1': [
      change(0, 'Ready'),
      change(600_000, 'TunnelDown'),
      change(601_000, 'Ready'),
      change(1_800_000, 'Unknown'),
      change(1_920_000, 'Ready'),
    ],
    'us-1': [change(hour / 2, 'Offline')],
  });
  expect(strips).toEqual([
    `${'='.repeat(10)}T${'='.repeat(19)}??${'='.repeat(28)}`,
    '.'.repeat(30) + 'X'.repeat(30),
  ]);
  expect(output).toMatch(/eu-1 +1970-01-01T00:10:00Z +TunnelDown +1s +Cause +why\n/);
  expect(output).toMatch(/us-1 .* Offline +30m so far /);
});

test.each([80, 100])('a terminal of %i columns gets whole strips and every word', async (width) => {
  const message = 'its heartbeats have stopped, and no agent has a tunnel; '.repeat(3).trim();
  const changes = [change(0, 'Ready'), change(hour / 2, 'APIServerDown', message)];
  const timelines = [timelineOf('prod-eu-west-1', changes, 0)];
  const output = await text(drawHistory(timelines, 0, hour - 1, { width, hasColour: true }));
  const lines = stripVTControlCharacters(output).split('\n');
  expect(lines.filter((line) => line.length > width)).toEqual([]);
  expect(lines[1]).toMatch(/^prod-eu-west-1 {3}=+A+ {3}APIServerDown$/);
  expect(lines.join(' ').replaceAll(/ +/g, ' ')).toContain(message);
  expect(output).toContain('=\u001b[0m\u001b[31mA');
});

test('the outage began before the period', async () => {
  const { output, strips } = await draw({ a: [change(0, 'Degraded'), change(5, 'Offline')] }, hour, 2 * hour);
  expect(strips).toEqual(['X'.repeat(60)]);
  expect(output).not.toMatch(/Z +Degraded/);
});

test("the hub's clock is ahead, and an agent's message has an escape in it", async () => {
  const { output, strips } = await draw({
    a: [change(0, 'Ready'), change(2 * hour, 'Offline', '\u001b[2J')],
  });
  expect(strips[0]).toMatch(/^=+X$/);
  expect(output).toContain('^[[2J');
});

test('changes of the period have been dropped, or only older ones', () => {
  const full = Array.from({ length: 40 }, (_, n) => change(1000 + n, n % 2 ? 'Ready' : 'Offline'));
  expect([0, 1010].map((from) => timelineOf('a', full, from).truncated)).toEqual([true, false]);
});
