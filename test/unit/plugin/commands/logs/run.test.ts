import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { LineFormatter, pieceLength, splitLines } from '../../../../../plugin/commands/logs/lines.ts';
import { findLogs, planLogs } from '../../../../../plugin/commands/logs/plan.ts';
import { answerOf, at, podOf, setUp } from './rig.ts';

const flags = { timeout: '10s' };
const isRead = (query: URLSearchParams) => query.get('tailLines') !== '1' && !query.has('limitBytes');

describe('reading once', () => {
  test.each([
    { what: 'any bytes', bytes: '\u00ef\u00bb\u00bfbom\n\u00ff\u00c3\n\0\r\n\r\n\n\u001b[31mred\n' },
    { what: 'a last line with no newline', bytes: 'one\npanic' },
    { what: 'a blank last line', bytes: 'one\n\n' },
    { what: 'a last line in many pieces', bytes: `one\n${'0123456789'.repeat(300_000)}\n` },
    { what: 'a line too long to hold', bytes: `${'x'.repeat(2 * pieceLength + 5)}\n${'y'.repeat(10 << 20)}` },
    {
      what: 'lines with times of their own',
      bytes: '2026-01-01T00:00:00.123456789Z one\n2026-01-01T00:00:01Z two\n',
    },
    { what: 'a stack trace after such lines', bytes: '2026-01-01T00:00:00Z one\npanic: two\n\tmain.go' },
    { what: 'nothing', bytes: '' },
  ])('$what comes out exactly, whether or not the node stamps lines', async ({ bytes }) => {
    for (const ignored of [[], ['timestamps'], ['timestamps', 'tailLines', 'since', 'limitBytes']] as const) {
      const { log, read, printed, reported } = setUp();
      log.ignored = [...ignored];
      log.write(Buffer.from(bytes, 'latin1'));
      expect({ result: await read(), reported }).toEqual({ result: 'whole', reported: [] });
      expect(printed() === bytes, `ignoring ${ignored.join()}`).toBe(true);
    }
  });

  test.each([
    { rest: 'second half\nnext\n' },
    { rest: 'second half\n' },
    { rest: 'second half' },
    { rest: '\n' },
  ])('--since between the pieces of a line gives $rest', async ({ rest }) => {
    const { log, read, printed } = setUp({ sinceMs: 5000 });
    log.write('old\nfirst half, ', at(-9000));
    log.write(rest, at(-1000));
    expect(await read()).toBe('whole');
    expect(printed()).toBe(rest);
  });

  test.each([
    { ignored: [], result: 'whole' },
    { ignored: ['timestamps'], result: 'whole' },
    { ignored: ['timestamps', 'limitBytes'], result: 'none' },
  ] as const)('one unfinished line is $result if the node ignores $ignored', async ({ ignored, result }) => {
    const { log, read, printed, reported } = setUp();
    log.ignored = [...ignored];
    log.write('panic');
    expect(await read()).toBe(result);
    expect(result === 'whole' ? printed() : reported.join()).toContain('panic');
  });

  test.each([0, 1, 2, 3])('--tail %i counts pieces, as kubectl does', async (tail) => {
    const { log, read, printed, plain } = setUp({ tail });
    for (const [ms, piece] of ['one\n', 'tw', 'o', '\n'].entries()) log.write(piece, at(ms));
    expect(await read()).toBe('whole');
    expect(printed()).toBe(await plain(`tailLines=${tail}`));
  });

  test.each([undefined, 'no space left on device'])(
    'an answer that stops once with %s is resumed',
    async (text) => {
      const { log, read, printed } = setUp();
      for (const [ms, piece] of ['one\n', 'tw', 'o\n', 'three\n'].entries()) log.write(piece, at(ms));
      const faults = [{ after: 2, text }];
      log.fault = (query) => (isRead(query) ? faults.pop() : undefined);
      expect(await read()).toBe('whole');
      expect(printed()).toBe('one\ntwo\nthree\n');
    },
  );

  test.each(['two', 'ne', ''])('a log that is cut each time before %j is partial', async (last) => {
    const { log, read, reported } = setUp();
    log.append(['one', last]);
    log.fault = (query) => (query.has('tailLines') ? undefined : { after: 1 });
    expect(await read()).toBe('part');
    expect(reported).toEqual(['warning: eu/web/app was cut: the answer ended before the last line']);
  });

  const known = 'failed to read log file "/var/log/pods/0.log": input/output error';
  test.each([
    { before: 'one\ntwo\n', text: 'disk on fire', ignored: [] },
    { before: 'one\ntwo\n', text: 'disk on fire\n', ignored: [] },
    { before: '', text: 'this logging driver does not support reading', ignored: [] },
    { before: 'one\n', text: `${known}\n`, ignored: ['timestamps'] },
    { before: 'one\ntw', text: known, ignored: [] },
    { before: 'one\ntwo\n', text: known, ignored: ['timestamps'] },
    { before: '', text: 'unable to retrieve container logs for containerd://1f', ignored: [] },
  ] as const)('$text after $before is never a success', async ({ before, text, ignored }) => {
    for (const range of [{}, { sinceMs: 5000 }, { tail: 10 }]) {
      const { log, read, printed, reported } = setUp(range);
      log.ignored = [...ignored];
      log.write(before);
      log.fault = () => ({ text });
      expect(await read()).toBe(before ? 'part' : 'none');
      expect(printed()).toBe(before);
      expect(reported).toEqual([expect.stringContaining(`its node sent "${text.trim()}"`)]);
    }
  });
});

test('where chunks end does not change the lines', async () => {
  const bytes = Buffer.from('2026-01-01T01:00:00.5+01:00 é\nplain\nopen');
  for (let cut = 0; cut < bytes.length; cut++) {
    const lines = [];
    for await (const batch of splitLines(Readable.from([bytes.subarray(0, cut), bytes.subarray(cut)])))
      lines.push(...batch);
    expect(lines).toEqual([
      { stamp: '2026-01-01T01:00:00.5+01:00 ', text: '\u00c3\u00a9\n' },
      { stamp: '', text: 'plain\n' },
      { stamp: '', text: 'open', isOpen: true },
    ]);
  }
});

test('only an unprefixed pipe gets control characters; elsewhere colours go and tabs stay', () => {
  const bytes = Buffer.from('\u001b[1;32m\u001b[2J\ta\u001b[m\r\né\u009b\u202e\r[us] b\n').toString('latin1');
  const format = (style) => new LineFormatter(style).format('eu', { bytes }).toString();
  expect(format({ isTerminal: false })).toBe('[eu] ^[[2J\ta\n[eu] é\\u009b\\u202e\\r[us] b\n');
  expect(format({ isTerminal: true, prefix: false })).toBe('^[[2J\ta\né\\u009b\\u202e\\r[us] b\n');
  expect(format({ isTerminal: false, prefix: false })).toBe(Buffer.from(bytes, 'latin1').toString());
});

test.each([
  { prefix: true, output: '[eu] ab\n[us] c\n[eu] d\n[eu] last\n[eu] next run\n' },
  { prefix: false, output: 'ab\nc\nd\nlast\nnext run' },
])('no line mixes two logs or runs, with --prefix=$prefix', ({ prefix, output }) => {
  const formatter = new LineFormatter({ prefix, isTerminal: false });
  const texts = [
    formatter.format('eu', { bytes: 'a' }),
    formatter.format('eu', { bytes: 'b' }),
    formatter.format('us', { bytes: 'c\n' }),
    formatter.format('eu', { bytes: 'd\nlast', isLast: true }),
    formatter.format('eu', { bytes: 'next run', isLast: true }),
  ];
  expect(texts.join('')).toBe(output);
});

test('an annotation chooses the default container', async () => {
  const pod = podOf('web', {
    metadata: { name: 'web', annotations: { 'kubectl.kubernetes.io/default-container': 'app' } },
    spec: { containers: [{ name: 'proxy' }, { name: 'app' }] },
  });
  const logs = findLogs(await answerOf([pod]), planLogs(flags, ['web']));
  expect(logs).toMatchObject([{ container: 'app', state: 'started', note: undefined }]);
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
  [{ allNamespaces: true }, ['deploy/web'], 'in place of -A'],
  [{}, ['pod/a', 'pod/b'], 'takes one pod or workload'],
  [{ limitBytes: '-1' }, ['web'], '--limit-bytes'],
  [{ follow: true, sortBy: 'time' as const }, ['web'], 'needs whole logs'],
  [{ container: '' }, ['web'], 'is empty'],
  [{ allContainers: true }, ['web', 'app'], 'only one of'],
  [{ tail: '1.5' }, ['web'], '--tail'],
  [{ maxLogRequests: '0' }, ['web'], '--max-log-requests'],
  [{ sinceTime: 'yesterday' }, ['web'], 'is not a time'],
])('%j %j is refused', (given, operands, message) => {
  expect(() => planLogs({ ...flags, ...given }, operands)).toThrow(message);
});
