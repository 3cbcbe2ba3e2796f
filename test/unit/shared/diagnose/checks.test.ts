import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { Scope, systemClock } from '../../../../shared/base/runtime.ts';
import { checkWatch, evaluateExpiry } from '../../../../shared/diagnose/checks.ts';
import { ApiClient } from '../../../../shared/kube/client.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const { signal } = new Scope();

test('a certificate warns two weeks ahead, and fails once expired', () => {
  const statuses = [15, 13, -1].map((days) => evaluateExpiry('tunnel', days * 86_400_000, 'it').status);
  expect(statuses).toEqual(['pass', 'warn', 'fail']);
});

test('the test of a watch closes it after the first event', async ({ onTestFinished }) => {
  let closed = Promise.resolve<unknown>(undefined);
  const server = createServer((_, response) => {
    closed = once(response, 'close');
    response.write('{"type":"ADDED"}\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const credentials = async () => ({ headers: {} });
  const api = new ApiClient({ server: new URL(`http://127.0.0.1:${server.address().port}`), credentials });
  onTestFinished(() => api.close().then(() => void server.close()));
  expect(await checkWatch(api, { clock: new ManualClock(), timeoutMs: 1, signal })).toMatchObject({
    status: 'pass',
  });
  await closed;
});

const refusal = '{"type":"ERROR","object":{"code":500}}\n';

test.for<[string, (response) => void, string, number]>([
  ['stays open', (response) => response.flushHeaders(), '', 30_000],
  ['fails too', (response) => response.end(refusal), 'APIError', 30_000],
  ['is held back', () => {}, 'Timeout', 300],
])(
  'a watch with no version fails, and one from a list %s',
  async ([, answer, reason, timeoutMs], { onTestFinished }) => {
    const server = createServer(({ url }, response) => {
      if (!url.includes('watch=')) response.end('{"metadata":{"resourceVersion":"7"},"items":[]}');
      else if (url.includes('resourceVersion=7')) answer(response);
      else response.end(refusal);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const credentials = async () => ({ headers: {} });
    const api = new ApiClient({ server: new URL(`http://127.0.0.1:${server.address().port}`), credentials });
    onTestFinished(() => api.close().then(() => void server.close()));
    expect(await checkWatch(api, { clock: systemClock, timeoutMs, signal })).toMatchObject({ reason });
  },
);
