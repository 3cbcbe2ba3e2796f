import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { followLogs } from '../../../../../plugin/commands/logs/follow.ts';
import { planLogs } from '../../../../../plugin/commands/logs/plan.ts';
import { maxStreamMs } from '../../../../../plugin/commands/logs/request.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import { answerOf, at, podOf, setUp } from './rig.ts';

const nodes = [
  { node: 'a kubelet', ignored: [] },
  { node: 'a node without stamps', ignored: ['timestamps'] },
  { node: 'a node without tails', ignored: ['tailLines', 'since'] },
  {
    node: 'a node that obeys nothing',
    ignored: ['timestamps', 'tailLines', 'since', 'limitBytes', 'follow'],
  },
] as const;
const numbered = (count: number) => Array.from({ length: count }, (_, index) => `line ${index}`);
const warningsIn = (reported: string[]) => reported.filter((line) => /^warning: \S+ may/.test(line));

describe.each(nodes)('on $node', ({ ignored }) => {
  const setUpNode: typeof setUp = (range) => {
    const rig = setUp(range);
    rig.log.ignored = [...ignored];
    return rig;
  };

  test('any pieces, times and breaks give every byte once', async () => {
    const piece = fc.record({
      bytes: fc.constantFrom('same\n', 'same\n', '\n', 'ha', 'lf\n', '2026-01-01T00:00:00Z own\n', 'a\nb\n'),
      times: fc.constantFrom(1, 1, 1, 2, 40, 700),
      // The clock stands still, runs on, and is set back by a little and by an hour.
      stepMs: fc.constantFrom(0, 100, 100, 2500, -300, -3_600_000),
    });
    const event = fc.oneof(
      piece,
      piece,
      fc.constantFrom('end', 'error', 'cut', 'silence', 'down', 'up', 'wait'),
    );
    const range = fc.constantFrom({}, { tail: 0 }, { tail: 2 }, { sinceMs: 1000 });
    const property = fc.asyncProperty(
      range,
      fc.array(event, { maxLength: 25, size: 'max' }),
      async (asked, events) => {
        const { clock, log, route, follow, printed, plain, reported } = setUpNode(asked);
        log.write('older\nfirst half, ', at(-5000));
        log.write('second half\n', at(-1));
        const query = asked.sinceMs ? 'sinceSeconds=1' : asked.tail ? 'tailLines=2' : '';
        let expected = asked.tail === 0 ? '' : await plain(query);
        const finish = await follow();
        let ms = 0;
        for (const each of events) {
          if (typeof each === 'object') {
            // Two writes share a stamp only if the clock stood still between them, as with nanoseconds.
            if (each.stepMs !== 0) ms += each.stepMs + 1;
            log.write(each.bytes.repeat(each.times), at(ms));
            expected += each.bytes.repeat(each.times);
          } else if (each === 'end') log.endStreams();
          else if (each === 'error') log.endStreams('failed to create fsnotify watcher: too many open files');
          else if (each === 'cut') route.cutStreams(new FedError('ConnectionLost', 'reset'));
          else if (each === 'silence') route.silenceStreams();
          else if (each === 'down') route.goDown();
          else if (each === 'up') route.failure = undefined;
          await clock.advance(each === 'wait' ? 31_000 : 100);
        }
        route.failure = undefined;
        expect({ result: await finish(), gaps: warningsIn(reported) }).toEqual({ result: 'whole', gaps: [] });
        expect(printed()).toBe(expected);
      },
    );
    await fc.assert(property, { numRuns: 60 });
  });

  test.each([
    { before: 'one\n', unread: 'last words\n' },
    { before: '', unread: 'last words\n' },
    { before: 'one\n', unread: 'no newline' },
    { before: 'one\nno new', unread: 'line' },
    { before: 'two\n', unread: '' },
  ])('a restart in an outage loses nothing, after $before and $unread', async ({ before, unread }) => {
    const { clock, log, route, follow, printed, reported } = setUpNode();
    log.write(before);
    const finish = await follow();
    route.goDown();
    await clock.advance(10_000);
    log.write(unread);
    route.restart();
    log.append('two');
    route.failure = undefined;
    await clock.advance(5000);
    expect(printed()).toBe(`${(before + unread).trimEnd()}\ntwo\n`);
    expect(await finish()).toBe('whole');
    expect(reported).toContain('note: eu/web/app restarted');
  });

  test.each([
    { event: 'two restarts', restarts: 2, output: 'one\nrun 1\nnow\n' },
    { event: 'a rotation', restarts: 0, output: 'one\nnow\n' },
  ])('$event in an outage is announced', async ({ restarts, output }) => {
    const { clock, log, route, follow, printed, reported } = setUpNode();
    log.append('one');
    const finish = await follow();
    route.goDown();
    await clock.advance(10_000);
    log.append('lost');
    for (let run = 1; run <= restarts; run++) {
      route.restart();
      if (run < restarts) log.append(`run ${run}`);
    }
    log.rotate();
    log.append('now');
    route.failure = undefined;
    await clock.advance(5000);
    expect(await finish()).toBe('part');
    expect(printed()).toBe(output);
    expect(warningsIn(reported)).toEqual([expect.stringContaining('may have a gap here')]);
  });

  test('a crash loop prints each run once', async () => {
    const { clock, log, route, follow, printed } = setUpNode();
    const finish = await follow();
    for (let run = 0; run < 3; run++) {
      log.write('starting\npanic');
      log.crash();
      await clock.advance(20_000);
      // Only stamps can prove that the run is over, and so that its last line will not go on.
      expect(printed()).toMatch(log.ignored.includes('timestamps') ? /starting\n$/ : /panic$/);
      route.restart();
    }
    expect(await finish()).toBe('whole');
    expect(printed()).toBe('starting\npanic\nstarting\npanic\nstarting\npanic');
  });

  test('a run that has exited too when the outage ends is printed once', async () => {
    const { clock, log, route, follow, printed } = setUpNode();
    log.append('one');
    const finish = await follow();
    route.goDown();
    route.restart();
    log.append('two');
    log.crash();
    route.failure = undefined;
    await clock.advance(20_000);
    expect(await finish()).toBe('part');
    expect(printed()).toBe('one\ntwo\n');
  });

  test('a node that ends every stream with an error is polled, and reported once', async () => {
    const { clock, log, follow, printed, reported } = setUpNode();
    log.fault = (query) =>
      query.has('follow') ? { text: 'failed to create fsnotify watcher: no' } : undefined;
    const finish = await follow();
    for (const line of numbered(5)) {
      log.append(line);
      await clock.advance(5000);
    }
    expect(printed()).toBe(`${numbered(5).join('\n')}\n`);
    expect(reported.filter((line) => line.includes('fsnotify'))).toHaveLength(1);
    expect(await finish()).toBe('whole');
  });
});

test('a restart that only the status shows, and shows late, is announced', async () => {
  const { clock, log, route, follow, reported } = setUp();
  const finish = await follow();
  route.goDown();
  log.append('unread');
  log.restart();
  log.append('two');
  route.failure = undefined;
  await clock.advance(5000);
  route.listed = { ...route.listed, restarts: 1 };
  expect(await finish()).toBe('part');
  expect(warningsIn(reported)).toEqual([expect.stringContaining('may have a gap further up')]);
});

test.each([
  { ignored: [], result: 'whole', output: 'no newline\ntwo\n' },
  { ignored: ['timestamps', 'limitBytes'], result: 'part', output: 'two\n' },
] as const)('a run of one unfinished line is $result if the node ignores $ignored', async (each) => {
  const { clock, log, route, follow, printed } = setUp();
  log.ignored = [...each.ignored];
  log.write('no new');
  const finish = await follow();
  route.goDown();
  await clock.advance(0);
  log.write('line');
  route.restart();
  log.append('two');
  route.failure = undefined;
  expect(await finish()).toBe(each.result);
  expect(printed()).toBe(each.output);
});

test('a pod that has crashed before it is first seen gives that run too', async () => {
  const { clock, log, route, follow, printed } = setUp({ tail: 10 });
  await clock.advance(60_000);
  log.append('bad config');
  route.restart();
  log.append('starting');
  const finish = await follow();
  expect(await finish()).toBe('whole');
  expect(printed()).toBe('bad config\nstarting\n');
});

test('a crash loop of one unfinished line prints it once for each run', async () => {
  const { clock, log, route, follow, printed } = setUp();
  const finish = await follow();
  for (const line of ['first', 'second', 'third']) {
    log.write(line);
    log.crash();
    await clock.advance(20_000);
    route.restart();
  }
  expect(await finish()).toBe('whole');
  expect(printed()).toBe('first\nsecond\nthird');
});

test('a rotation under an open stream is no gap', async () => {
  const { clock, log, follow, printed } = setUp();
  log.append('one');
  const finish = await follow();
  log.rotate();
  log.append('two', at(1));
  await clock.advance(60_000);
  expect(await finish()).toBe('whole');
  expect(printed()).toBe('one\ntwo\n');
});

test.each([
  { lines: ['nine', 'ten'], result: 'whole' },
  { lines: Array.from({ length: 20 }, () => 'ping'), result: 'part' },
])(
  'without stamps, a log that loses its start is found by its text or is $result',
  async ({ lines, result }) => {
    const { clock, log, route, follow, printed } = setUp();
    log.ignored = ['timestamps'];
    log.append([...numbered(12), ...lines]);
    const finish = await follow();
    route.goDown();
    log.rotate();
    log.append([...numbered(12).slice(4), ...lines, 'new']);
    route.failure = undefined;
    await clock.advance(5000);
    expect(await finish()).toBe(result);
    expect(printed().match(/^(line 11|new)$/gm)).toEqual(['line 11', 'new']);
  },
);

test('--tail among equal lines repeats none of those that it left out', async () => {
  const { clock, log, follow, printed } = setUp({ tail: 2 });
  log.append(Array.from({ length: 100 }, () => 'same'));
  await follow();
  await clock.advance(100_000);
  expect(printed()).toBe('same\nsame\n');
});

test('a --since-time that is yet to come is waited for', async () => {
  const { clock, log, follow, printed } = setUp({ sinceTime: at(60_000).toISOString() });
  await follow();
  log.append('early');
  await clock.advance(60_000);
  log.append('due');
  await clock.advance(1000);
  expect(printed()).toBe('due\n');
});

test('a stream that dies silently is replaced after three timeouts', async () => {
  const { clock, log, route, printed, follow } = setUp();
  log.append('one');
  await follow();
  route.silenceStreams();
  log.append('two');
  await clock.advance(29_000);
  expect(printed()).toBe('one\n');
  await clock.advance(2000);
  expect(printed()).toBe('one\ntwo\n');
});

test('a busy stream is renewed every few minutes, silently, and without reading the log again', async () => {
  const { clock, log, route, printed, plain, reported, follow } = setUp();
  await follow();
  for (let second = 0; second * 1000 < 3 * maxStreamMs; second++) {
    for (const [ms, line] of numbered(10).entries()) log.append(line, at(second * 1000 + ms));
    await clock.advance(1000);
  }
  expect(route.requests.filter((query) => query.has('follow')).length).toBeGreaterThanOrEqual(4);
  const { bytes } = route;
  expect(bytes).toBeLessThan(1.1 * (await plain('timestamps=true')).length);
  expect(printed()).toBe(await plain());
  expect(reported).toEqual([]);
});

test('a stream that is cut is not blamed on the control plane', async () => {
  const { clock, route, reported, follow } = setUp();
  await follow();
  route.cutStreams(new FedError('ConnectionLost', 'cannot reach the control plane'));
  await clock.advance(0);
  expect(reported).toEqual([expect.stringMatching(/is interrupted.*: its stream broke off/)]);
});

test.each([
  { during: 'an outage', result: 'part' },
  { during: 'a silent death of its stream', result: 'part' },
  { during: 'a stream', result: 'whole' },
])('a pod that is deleted during $during is $result', async ({ during, result }) => {
  const { clock, log, route, follow, printed } = setUp();
  log.write('one\nbye');
  const finish = await follow();
  if (during.includes('silent')) route.silenceStreams();
  else route.goDown();
  await clock.advance(during === 'an outage' ? 5000 : 0);
  route.failure = { status: 404, body: { details: { kind: 'pods' } } };
  await clock.advance(40_000);
  expect(await finish()).toBe(result);
  expect(printed()).toBe(during.includes('silent') ? 'one\n' : 'one\nbye');
});

describe('with a selector', () => {
  const planOf = (more = {}) => planLogs({ timeout: '10s', selector: 'app', follow: true, ...more }, []);

  test('a pod over the cap is named once, and a revoked login ends it', async () => {
    const { clock, route, context, reported } = setUp();
    const both = await answerOf([podOf('a'), podOf('b')]);
    route.list = async () => both;
    const first = await answerOf([podOf('a')]);
    const ended = followLogs(context, planOf({ maxLogRequests: '1' }), first).catch((error) => error);
    await clock.advance(20_000);
    expect(reported).toEqual([expect.stringContaining('eu/shop/b/app is not followed')]);
    route.list = () => Promise.reject(new FedError('Unauthorized', 'refused'));
    await clock.advance(5000);
    expect(await ended).toMatchObject({ code: 'Unauthorized' });
  });

  test.each([
    { right: 'logs', list: () => answerOf([podOf('a')]) },
    { right: 'pods', list: () => answerOf([], { state: 'missing', reason: 'Forbidden' }) },
    { right: 'the cluster', list: async () => ({ hidden: 1, clusters: [] }) as unknown as Answer },
  ])('losing the right to $right ends it as partial', async ({ list }) => {
    const { clock, log, route, context, reported } = setUp();
    log.append('one');
    const later = await list();
    route.list = async () => later;
    const ended = followLogs(context, planOf(), await answerOf([podOf('a')]));
    await clock.advance(10_000);
    route.failure = { status: 403, body: { message: 'you may not' } };
    route.cutStreams(new FedError('ConnectionLost', 'reset'));
    await clock.advance(10_000);
    expect((await ended).results).toEqual(['part']);
    expect(reported).toContain('warning: eu/shop/a/app could not be read: you may not');
  });

  test('a pod that leaves the selection and comes back repeats nothing', async () => {
    const { clock, log, route, context, printed } = setUp();
    const [some, none] = [await answerOf([podOf('a')]), await answerOf([])];
    void followLogs(context, planOf(), some);
    for (const [line, answer] of Object.entries({ one: none, two: some })) {
      log.append(line);
      route.list = async () => answer;
      await clock.advance(60_000);
    }
    expect(printed()).toBe('one\ntwo\n');
  });
});
