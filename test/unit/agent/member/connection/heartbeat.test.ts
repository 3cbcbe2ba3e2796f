import { expect, test } from 'vitest';
import { HeartbeatJob } from '../../../../../agent/member/connection/heartbeat.ts';
import { failed, failedWith } from '../../../../../shared/diagnose/checks.ts';

const refused = failed({ id: 'dial-tcp', hop: 'tunnel' }, 'ConnectionRefused', 'refused');

test('a request that the hub repeats is run once, and its answer is sent until the hub has it', async () => {
  let runs = 0;
  const job = new HeartbeatJob(
    async () => (runs++, { checks: [refused] }),
    () => ({ checks: [] }),
    () => {},
  );
  await job.onReply('a', undefined);
  await job.onReply('a', undefined);
  expect([runs, job.answer]).toEqual([1, { id: 'a', checks: [refused] }]);
  await job.onReply(undefined, job.answer);
  expect(job.answer).toBeUndefined();
});

test('a job that throws is reported, and does not crash the agent', async () => {
  const job = new HeartbeatJob(
    () => Promise.reject(new Error('a bug')),
    (error) => ({ checks: [failedWith({ id: 'api-read', hop: 'agent' }, error)] }),
    () => {},
  );
  await job.onReply('a', undefined);
  expect(job.answer.checks).toMatchObject([{ status: 'fail', hop: 'agent', reason: 'Internal' }]);
});
