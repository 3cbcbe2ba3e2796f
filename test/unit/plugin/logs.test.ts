import { Readable, PassThrough } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { findLogs, type LogSource } from '../../../plugin/logs/find-logs.ts';
import { followLog } from '../../../plugin/logs/follow-log.ts';
import { followLogs } from '../../../plugin/logs/follow-logs.ts';
import { formatLines } from '../../../plugin/logs/format-lines.ts';
import type { LogContext } from '../../../plugin/logs/log-reader.ts';
import { type LogRange, planLogs } from '../../../plugin/logs/plan-logs.ts';
import { readLogs } from '../../../plugin/logs/read-logs.ts';
import { maxLineLength, splitLines } from '../../../plugin/logs/split-lines.ts';
import { FedError } from '../../../shared/fed-error.ts';
import type { Answer } from '../../../shared/fleet/collect-answer.ts';
import { packPage } from '../../../shared/member/page.ts';
import { Scope } from '../../../shared/time/scope.ts';
import { ManualClock } from '../manual-clock.ts';

const source: LogSource = {
  cluster: 'eu',
  label: 'eu/web/app',
  path: '/log',
  container: 'app',
  state: 'started',
};
const flags = { timeout: '10s' };
const stamped = (ms: number, text: string) => `${new Date(1e12 + ms).toISOString()} ${text}\n`;

/** One log on a node, behind a route that a test can break. */
function setUp(range: LogRange = {}) {
  const clock = new ManualClock();
  const scope = new Scope();
  onTestFinished(() => scope.abort());
  const streams: PassThrough[] = [];
  const node = {
    lines: [] as string[],
    previous: undefined as string[] | undefined,
    failure: undefined as { status: number; body: object } | undefined,
    /** Changes each answer but that for the last line. */
    spoil: (text: string) => text,
    list: (): Promise<Answer> => answerOf([]),
    append(ms: number, text: string) {
      node.lines.push(stamped(ms, text));
      for (const stream of streams) stream.write(stamped(ms, text));
    },
    endStreams: (rest = '') => streams.splice(0).forEach((stream) => stream.end(rest)),
    cutStreams: (error: Error) => streams.splice(0).forEach((stream) => stream.destroy(error)),
    forgetStreams: () => streams.splice(0),
  };
  const printed: string[] = [];
  const reported: string[] = [];
  const context: LogContext = {
    clock,
    range,
    timeoutMs: 10_000,
    startedAt: 0,
    signal: scope.signal,
    report: (line) => reported.push(line),
    write: async (_, lines) => void printed.push(...lines.map(({ text }) => text)),
    fleet: {
      list: () => node.list(),
      async get(_, { query = {}, signal }) {
        const lines = query.previous ? node.previous : node.lines;
        if (node.failure || !lines) {
          const { status = 400, body = {} } = node.failure ?? {};
          return { status, headers: {}, body: Readable.from([JSON.stringify({ kind: 'Status', ...body })]) };
        }
        const since = query.sinceSeconds
          ? 1e12 + clock.now() - Number(query.sinceSeconds) * 1000
          : Date.parse(String(query.sinceTime ?? '1970'));
        const text = lines
          .slice(Math.max(0, lines.length - Number(query.tailLines ?? Infinity)))
          .filter((line) => Date.parse(line.slice(0, 24)) >= since)
          .join('');
        const body = new PassThrough().on('error', () => {});
        signal.addEventListener('abort', () => body.destroy(signal.reason));
        body.write(query.tailLines === 1 ? text : node.spoil(text));
        if (query.follow) streams.push(body);
        else body.end();
        return { status: 200, headers: {}, body };
      },
    },
  };
  const follow = () => followLog(context, source, () => source);
  return { clock, node, context, printed, reported, follow };
}

const podOf = (name: string, more = {}) => ({
  metadata: { name, namespace: 'shop', uid: name },
  spec: { containers: [{ name: 'app' }] },
  status: { containerStatuses: [{ name: 'app', state: { running: {} } }] },
  ...more,
});

async function answerOf(pods: ReturnType<typeof podOf>[]) {
  const pages = [await packPage({ rows: pods.map((object) => ({ object })) })];
  const coverage = { name: 'eu', state: 'fresh', items: pods.length };
  return { hidden: 0, clusters: [{ coverage, parts: [{ pages }] }] } as Answer;
}

describe('reading once', () => {
  test('an answer that ends early as if it were whole is resumed', async () => {
    const { node, context, printed } = setUp();
    for (const [ms, text] of ['one', 'two', 'three'].entries()) node.append(ms, text);
    node.spoil = (text) => {
      node.spoil = (whole) => whole;
      return text.slice(0, -3);
    };
    expect(await readLogs(context, [source], 5)).toEqual(['whole']);
    expect(printed).toEqual(['one', 'two', 'three']);
  });

  test('a log that is cut each time is partial', async () => {
    const { node, context, reported } = setUp();
    node.append(0, 'one');
    node.append(0, 'two');
    node.spoil = () => stamped(0, 'one');
    expect(await readLogs(context, [source], 5)).toEqual(['part']);
    expect(reported).toEqual(['warning: eu/web/app was cut: the answer ended before the last line']);
  });

  test("a kubelet's error under status 200 is no log", async () => {
    const { node, context, printed, reported } = setUp();
    node.spoil = () => 'unable to retrieve container logs';
    expect(await readLogs(context, [source], 5)).toEqual(['none']);
    expect(printed).toEqual([]);
    expect(reported.join()).toContain('unable to retrieve');
  });

  test('a last line with no newline is printed', async () => {
    const { node, context, printed } = setUp();
    node.lines = [stamped(0, 'panic').trimEnd()];
    expect(await readLogs(context, [source], 5)).toEqual(['whole']);
    expect(printed).toEqual(['panic']);
  });
});

describe('following', () => {
  test('equal lines, lines out of order and half a line survive the end of a stream', async () => {
    const { clock, node, printed, reported, follow } = setUp({ tail: 2 });
    for (const text of ['left out', 'same', 'same']) node.append(5000, text);
    void follow();
    await clock.advance(0);
    node.endStreams(stamped(5000, 'sa').trimEnd());
    node.append(5000, 'same');
    node.append(4999, 'stderr');
    await clock.advance(1000);
    expect(printed).toEqual(['same', 'same', 'same', 'stderr']);
    expect(reported).toEqual([]);
  });

  test.each([[[]], [['old']]])('--tail 0 of %j loses nothing between streams', async (old) => {
    const { clock, node, printed, follow } = setUp({ tail: 0 });
    for (const text of old) node.append(0, text);
    void follow();
    await clock.advance(0);
    node.endStreams();
    node.append(1, 'new');
    await clock.advance(1000);
    expect(printed).toEqual(['new']);
  });

  test('a stream dies silently', async () => {
    const { clock, node, printed, follow } = setUp();
    node.append(0, 'one');
    void follow();
    await clock.advance(0);
    node.forgetStreams();
    node.append(1, 'two');
    await clock.advance(29_000);
    expect(printed).toEqual(['one']);
    await clock.advance(2000);
    expect(printed).toEqual(['one', 'two']);
  });

  test.each([
    { event: 'restarts', isKept: true, lines: ['one', 'last words', 'two'], news: 'restarted' },
    { event: 'has its log rotated', isKept: false, lines: ['one', 'two'], news: 'may have a gap' },
  ])('a container $event during an outage', async ({ isKept, lines, news }) => {
    const { clock, node, printed, reported, follow } = setUp();
    node.append(0, 'one');
    void follow();
    await clock.advance(0);
    node.failure = { status: 503, body: { message: 'eu is down' } };
    node.endStreams();
    node.append(1, 'last words');
    node.previous = isKept ? node.lines : undefined;
    node.lines = [stamped(2, 'two')];
    await clock.advance(60_000);
    expect(reported).toEqual(['warning: eu/web/app is interrupted, and will be resumed: eu is down']);
    node.failure = undefined;
    await clock.advance(5000);
    expect(printed).toEqual(lines);
    expect(reported.slice(1)).toEqual([expect.stringContaining('is back'), expect.stringContaining(news)]);
  });

  test.each([
    { during: 'an outage', outageMs: 5000, outcome: 'part' },
    { during: 'a stream', outageMs: 0, outcome: 'whole' },
  ])('a pod that is deleted during $during is $outcome', async ({ outageMs, outcome }) => {
    const { clock, node, follow } = setUp();
    node.append(0, 'one');
    const following = follow();
    await clock.advance(0);
    node.failure = { status: 503, body: {} };
    node.endStreams();
    await clock.advance(outageMs);
    node.failure = { status: 404, body: { details: { kind: 'pods' } } };
    await clock.advance(5000);
    expect(await following).toBe(outcome);
  });

  test('a stream that is cut is not blamed on the control plane', async () => {
    const { clock, node, reported, follow } = setUp();
    void follow();
    await clock.advance(0);
    node.cutStreams(new FedError('ConnectionLost', 'cannot reach the control plane'));
    await clock.advance(0);
    expect(reported).toEqual([expect.stringMatching(/is interrupted.*: its stream broke off/)]);
  });

  test('a pod over the cap is named once, and a revoked login ends it', async () => {
    const { clock, node, context, reported } = setUp();
    const plan = planLogs({ ...flags, selector: 'app', follow: true, maxLogRequests: '1' }, []);
    const both = await answerOf([podOf('a'), podOf('b')]);
    node.list = async () => both;
    const ended = followLogs(context, plan, await answerOf([podOf('a')])).catch((error) => error);
    await clock.advance(20_000);
    expect(reported).toEqual([expect.stringContaining('eu/shop/b/app is not followed')]);
    node.list = () => Promise.reject(new FedError('Unauthorized', 'refused'));
    await clock.advance(5000);
    expect(await ended).toMatchObject({ code: 'Unauthorized' });
  });
});

test('an annotation chooses the default container', async () => {
  const pod = podOf('web', {
    metadata: { name: 'web', annotations: { 'kubectl.kubernetes.io/default-container': 'app' } },
    spec: { containers: [{ name: 'proxy' }, { name: 'app' }] },
  });
  const logs = findLogs(await answerOf([pod]), planLogs(flags, ['web']));
  expect(logs).toMatchObject([{ container: 'app', state: 'started', note: undefined }]);
});

test('chunks may end within a character, and an endless line is broken', async () => {
  const long = 'x'.repeat(maxLineLength);
  const bytes = Buffer.from(`2026-01-01T01:00:00.5+01:00 é\n${stamped(0, long)}`);
  const lines = [];
  for await (const batch of splitLines(Readable.from([bytes.subarray(0, 29), bytes.subarray(29)])))
    lines.push(...batch);
  expect(lines[0]).toMatchObject({ text: 'é', nanoseconds: 1_767_225_600_500_000_000n });
  expect(lines).toHaveLength(3);
  expect(lines[1]!.text + lines[2]!.text).toBe(long);
});

test('only an unprefixed pipe gets control characters; elsewhere colours go and tabs stay', () => {
  const lines = [{ stamp: '', nanoseconds: 0n, text: '\u001b[1;32m\u001b[2J\ta\u001b[m\r' }];
  expect(formatLines('eu', lines, { isTerminal: false })).toBe('[eu] ^[[2J\ta\n');
  expect(formatLines('eu', lines, { isTerminal: true, prefix: false })).toBe('^[[2J\ta\n');
  expect(formatLines('eu', lines, { isTerminal: false, prefix: false })).toBe(`${lines[0].text}\n`);
});

test("following has room for a fleet's logs, while reading keeps only a few open", () => {
  const capOf = (given) => planLogs({ ...flags, selector: 'app', ...given }, []).maxOpen;
  const cases = [
    { follow: true },
    {},
    { follow: true, previous: true },
    { follow: true, maxLogRequests: '7' },
  ];
  expect(cases.map(capOf)).toEqual([100, 5, 5, 7]);
});

test.each([
  [{}, [], "give a pod's name"],
  [{ selector: ' ' }, [], "give a pod's name"],
  [{ selector: 'app' }, ['web'], 'do not go together'],
  [{}, ['deploy/web'], 'is not a pod'],
  [{ container: '' }, ['web'], 'is empty'],
  [{ allContainers: true }, ['web', 'app'], 'only one of'],
  [{ tail: '1.5' }, ['web'], '--tail'],
  [{ maxLogRequests: '0' }, ['web'], '--max-log-requests'],
  [{ sinceTime: 'yesterday' }, ['web'], 'is not a time'],
])('%j %j is refused', (given, operands, message) => {
  expect(() => planLogs({ ...flags, ...given }, operands)).toThrow(message);
});
