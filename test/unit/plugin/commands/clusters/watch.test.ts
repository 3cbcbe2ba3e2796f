import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { onlyUnhealthy, pollClusters, tableLines } from '../../../../../plugin/commands/clusters/watch.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const list = (states: Record<string, string>) => ({
  hidden: 0,
  items: Object.entries(states).map(([name, state]) => ({
    metadata: { name },
    status: { state, reason: state },
  })),
});

/** What is shown for these answers, after which the login is refused for good. */
async function follow(first: Record<string, string>, answers: (Record<string, string> | FedError)[]) {
  const clock = new ManualClock();
  const lines: string[] = [];
  const refusal = new FedError('Unauthorized', 'refused');
  async function read() {
    const answer = answers.shift() ?? refusal;
    if (answer instanceof FedError) throw answer;
    return list(answer);
  }
  async function show() {
    const report = (line: string) => lines.push(line);
    for await (const events of pollClusters({ first: list(first), read, everyMs: 1, report, clock }))
      for (const { type, object } of events)
        lines.push(`${type} ${object.metadata.name} ${object.status.reason}`);
  }
  await Promise.all([expect(show()).rejects.toBe(refusal), clock.advance(100)]);
  return lines.slice(0, lines.indexOf('warning: lost the connection to the hub; retrying: refused'));
}

test('clusters change, join and leave', async () => {
  const same = { a: 'Ready', b: 'Offline' };
  expect(await follow(same, [same, { a: 'TunnelDown', c: 'Pending' }])).toEqual([
    'ADDED b Offline',
    'ADDED a Ready',
    'MODIFIED a TunnelDown',
    'ADDED c Pending',
    'DELETED b Removed',
  ]);
});

test('the hub is away for long', async () => {
  const down = Array(20).fill(new FedError('HubDown', 'the hub is down'));
  expect(await follow({ a: 'Ready' }, [...down, { a: 'Ready' }])).toEqual([
    'ADDED a Ready',
    'warning: lost the connection to the hub; retrying: the hub is down',
    'MODIFIED a HubUnreachable',
    expect.stringContaining('the hub answers again'),
    'MODIFIED a Ready',
  ]);
});

test('--unhealthy shows a cluster from its failure until its recovery', async () => {
  async function* batches() {
    for (const states of [{ a: 'Ready', b: 'Degraded' }, { a: 'Offline' }, { a: 'Ready' }, { a: 'Ready' }])
      yield list(states).items.map((object) => ({ type: 'MODIFIED', object }));
  }
  const shown = [];
  for await (const events of onlyUnhealthy(batches()))
    shown.push(events.map(({ object }) => `${object.metadata.name} ${object.status.state}`).join());
  expect(shown).toEqual(['b Degraded', 'a Offline', 'a Ready']);
});

test('an outage does not shift the columns of clusters -w', async () => {
  async function* batches() {
    for (const status of [{ state: 'Ready', roundTripMs: 2 }, { state: 'APIServerDown' }]) {
      const object = { metadata: { name: 'eu-1' }, status: { ...status, kubernetesVersion: 'v1.34.3' } };
      yield [{ type: 'MODIFIED', object }];
    }
  }
  const [header, ...rows] = (await text(tableLines(batches(), {}))).trimEnd().split('\n');
  const column = header.indexOf('VERSION');
  expect(rows.map((row) => row.indexOf('v1.34.3'))).toEqual([column, column]);
});
