import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterEach, describe, expect, test, vi } from 'vitest';
import type { Update } from '../../../../plugin/client/fleet/cluster-view.ts';
import type { GetFlags } from '../../../../plugin/commands/get/command.ts';
import { chooseRenderer } from '../../../../plugin/commands/get/render.ts';
import { choosePrinter } from '../../../../plugin/commands/watch/printer.ts';
import { outcomeOfAnswer } from '../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../plugin/output/conclusion.ts';
import { toneOfState } from '../../../../plugin/output/tones.ts';
import { WatchNotes } from '../../../../plugin/output/watch-notes.ts';
import type { ClusterAnswer } from '../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../shared/fleet/query.ts';
import { answerOf, fresh, missing, pods, stale, table } from '../../support/answers.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const names = Array.from({ length: 60 }, (_, index) => `eu-${index}`);
const query: FleetQuery = {
  targets: [{ resource: 'pods', names: [] }],
  table: true,
  detail: 'object',
  timeoutMs: 1,
};
const running = table(['Name', 'Status'], ['web', 'Running']);

/** Replaces stdout and stderr, and returns what is written to them. */
function attach(to: 'terminal' | 'pipe', NO_COLOR = '1'): string[] {
  const written: string[] = [];
  const stream = { isTTY: to === 'terminal', columns: 80, write: (line: string) => written.push(line) };
  for (const name of ['stdout', 'stderr'] as const)
    vi.spyOn(process, name, 'get').mockReturnValue(stream as never);
  for (const [name, value] of Object.entries({ NO_COLOR, TERM: 'xterm', COLUMNS: '' }))
    vi.stubEnv(name, value);
  return written;
}

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

const get = (flags: Partial<GetFlags>, ...clusters: ClusterAnswer[]) =>
  text(Readable.from(chooseRenderer({ timeout: '1s', ...flags }).render(answerOf(...clusters), query)));
const linesOf = (...clusters: ClusterAnswer[]) =>
  conclude(outcomeOfAnswer(answerOf(...clusters), query)).lines;

test.each([
  ['Ready', 'good'],
  ['NotReady', 'bad'],
  ['TunnelDown', 'bad'],
  ['Init:ImagePullBackOff', 'bad'],
  ['Init:0/2', 'warning'],
  ['Ready,SchedulingDisabled', 'warning'],
  ['NotReady,SchedulingDisabled', 'bad'],
  ['Brewing', undefined],
])('%s is %s', (state, tone) => {
  expect(toneOfState(state)).toBe(tone);
});

describe('60 missing clusters', async () => {
  const clusters = [await fresh('us-1', [running]), ...names.map((name) => missing(name, 'Offline'))];

  test('are a short list on a terminal, which says how to get the rest', () => {
    attach('terminal');
    expect(linesOf(...clusters).slice(0, 2)).toEqual([
      `warning: ${names.slice(0, 12).join(', ')} and 48 more are missing (Offline): why`,
      expect.stringContaining('2>&1 | cat'),
    ]);
  });

  test('are all named in a pipe, and in JSON on a terminal', async () => {
    attach('pipe');
    expect(linesOf(...clusters)[0]).toContain(names.join(', '));
    attach('terminal', '');
    expect(JSON.parse(await get({ output: 'json' }, ...clusters)).coverage.clusters).toHaveLength(61);
  });
});

test.each([
  ['Forbidden', 'the read is forbidden in every'],
  ['LoginFailed', 'the login failed in every'],
  ['UnknownCluster', 'none of these clusters is in the fleet'],
] as const)('when every cluster is %s, the error does not point at their health', (reason, verdict) => {
  expect(linesOf(missing('a', reason), missing('b', reason)).at(-1)).toContain(`error: ${verdict}`);
});

test('a refusal is named also when another cluster is down', () => {
  expect(linesOf(missing('a', 'Forbidden'), missing('b', 'Offline')).at(-1)).toContain(
    'forbidden in 1 cluster',
  );
});

test('--group-by shortens its lists on a terminal, and keeps a stale cluster in sight', async () => {
  const clusters = await Promise.all(names.map((name) => fresh(name, [running])));
  const groups = () => get({ groupBy: '.metadata.name' }, ...clusters.slice(0, -1), stale(clusters.at(-1)!));
  attach('terminal');
  expect(await groups()).toMatch(
    /^VALUE +COUNT +CLUSTERS\nweb +60 +eu-59 \(3h old\), eu-0,.*and\s+48\s+more\n$/s,
  );
  attach('pipe');
  expect(await groups()).toContain(`${names.join(',')}   eu-59=3h\n`);
});

test('get and watch colour states on a terminal only, also with no headers', async () => {
  const flags = { timeout: '1s', noHeaders: true };
  const page = { ...running, rows: running.rows.map((row) => ({ ...row, change: 'ADDED' as const })) };
  const both = async () => [
    await get(flags, await fresh('a', [running])),
    choosePrinter(flags, false).rows({ type: 'rows', cluster: 'a', resource: pods, page }, undefined),
  ];
  attach('terminal', '');
  expect(await both()).toEqual(Array(2).fill('a     web   \u001b[32mRunning\u001b[0m\n'));
  attach('pipe', '');
  expect(await both()).toEqual(Array(2).fill('a     web   Running\n'));
});

describe("a watch's notes", () => {
  const down = { state: 'stale', reason: 'Offline', message: 'why' } as const;
  const change = (cluster: string, status: object = down) =>
    ({ type: 'status', cluster, status, isNews: true }) as Extract<Update, { type: 'status' }>;

  test('share a line on a terminal when clusters go together', async () => {
    const [written, clock] = [attach('terminal'), new ManualClock()];
    using notes = new WatchNotes(clock);
    for (const name of names) notes.take(change(name));
    await clock.advance(100);
    expect(written).toEqual([
      expect.stringMatching(/and\s+48\s+more\s+are\s+stale/),
      expect.stringContaining('pipe'),
    ]);
  });

  test('keep their order, and none is lost at the end', () => {
    const written = attach('terminal');
    {
      using notes = new WatchNotes(new ManualClock());
      for (const status of [{ state: 'fresh' }, down]) notes.take(change('a', status));
    }
    expect(written).toEqual(['note: a is in sync\n', 'warning: a is stale (Offline): why\n']);
  });

  test('come at once in a pipe, one for each cluster', () => {
    const written = attach('pipe');
    using notes = new WatchNotes(new ManualClock());
    for (const name of names) notes.take(change(name));
    expect(written).toEqual(names.map((name) => `warning: ${name} is stale (Offline): why\n`));
  });
});
