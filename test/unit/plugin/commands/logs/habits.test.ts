import { expect, test } from 'vitest';
import { findLogs, type LogSource, planLogs } from '../../../../../plugin/commands/logs/plan.ts';
import { readLogs } from '../../../../../plugin/commands/logs/run.ts';
import { Timeline } from '../../../../../plugin/commands/logs/timeline.ts';
import { WorkloadPods } from '../../../../../plugin/commands/logs/workloads.ts';
import { answerOf, podOf, setUp } from './rig.ts';

test.each([1, 4, 6, 8, 100])(
  '--limit-bytes %i gives the bytes that the node would, and is no failure',
  async (limitBytes) => {
    const { log, read, printed, plain, reported } = setUp({ limitBytes });
    log.append(['one', 'two']);
    expect({ result: await read(), reported }).toEqual({ result: 'whole', reported: [] });
    expect(printed()).toBe(await plain(`limitBytes=${limitBytes}`));
  },
);

test('each log has a limit of its own', async () => {
  const { log, context, route, printed } = setUp({ limitBytes: 2 });
  log.append('one');
  await readLogs(context, [route.listed, { ...route.listed, label: 'us/web/app' }], 5);
  expect(printed()).toBe('on\non');
});

function merge(logs: Record<string, (string | undefined)[]>) {
  const timeline = new Timeline();
  for (const [label, times] of Object.entries(logs)) {
    const source = { label } as LogSource;
    for (const [index, time] of times.entries())
      timeline.add(source, { bytes: `${label}${index}`, stamp: time && `2026-01-01T${time} ` });
  }
  return {
    order: timeline
      .sorted()
      .map(({ text }) => text.bytes)
      .join(' '),
    untimed: [...timeline.untimed],
  };
}

test('lines merge to the nanosecond, across time zones', () => {
  const logs = {
    a: ['10:00:00.000000002Z', '10:00:01.5Z'],
    b: ['11:00:00.000000001+01:00', '10:00:01.25Z', '10:00:02Z'],
  };
  expect(merge(logs).order).toBe('b0 a0 b1 a1 b2');
});

test('a log keeps its own order when its clock goes back, or a line has no stamp', () => {
  expect(merge({ a: ['10:00:05Z', '10:00:01Z', '', '10:00:07Z'], b: ['10:00:03Z', '10:00:06Z'] }).order).toBe(
    'b0 a0 a1 a2 b1 a3',
  );
});

test('a log from a node that gives no times comes last, and is named', () => {
  expect(merge({ a: [undefined, undefined], b: ['10:00:00Z'] })).toEqual({
    order: 'b0 a0 a1',
    untimed: ['a'],
  });
});

test('a timeline says when it is full', () => {
  const timeline = new Timeline(1000);
  const add = () => (timeline.add({ label: 'a' } as LogSource, { bytes: 'x'.repeat(500) }), timeline.isFull);
  expect([add(), add()]).toEqual([false, true]);
});

test("a workload's pod is the one with a log, and is kept until it has gone or is retried", async () => {
  const pod = (name: string, phase: string, restartCount = 0) =>
    podOf(name, { status: { phase, containerStatuses: [{ name: 'app', restartCount }] } });
  const plan = planLogs({ timeout: '1s', namespace: 'shop' }, ['job/web']);
  const job = podOf('web', { spec: { selector: { matchLabels: { app: 'web' } } } });
  let pods: ReturnType<typeof podOf>[] = [];
  const workload = new WorkloadPods(
    { list: ({ labelSelector }) => answerOf(labelSelector === 'app=web' ? pods : [job]) },
    false,
  );
  async function chosenOf(...now: typeof pods) {
    pods = now;
    return findLogs(await workload.list(plan.query), plan).map(({ podUid }) => podUid);
  }
  expect(await chosenOf(pod('a', 'Pending'), pod('b', 'Running'), pod('c', 'Failed'))).toEqual(['b']);
  expect(await chosenOf(pod('a', 'Running', 3), pod('b', 'Running'))).toEqual(['b']);
  expect(await chosenOf(pod('a', 'Running', 3), pod('d', 'Running'))).toEqual(['a']);
  expect(await chosenOf(pod('a', 'Failed'), pod('e', 'Pending'))).toEqual(['e']);
  expect(await chosenOf(pod('a', 'Failed', 3), pod('e', 'Succeeded'))).toEqual(['e']);
});
