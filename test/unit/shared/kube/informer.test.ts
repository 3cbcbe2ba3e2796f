import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import type { Clock } from '../../../../shared/base/clock.ts';
import { Scope } from '../../../../shared/base/scope.ts';
import { follow } from '../../../../shared/kube/informer.ts';
import { startKubeconfigLab } from '../../support/kubeconfig-lab.ts';

const { authority, serve, open } = await startKubeconfigLab();

test('a watch that reports an error and stays open is dropped, and the list is read again', async () => {
  let lists = 0;
  const url = await serve((request, response) => {
    if (!request.url!.includes('watch=true')) {
      const metadata = { name: 'eu-1', resourceVersion: `${++lists}` };
      response.end(JSON.stringify({ metadata, items: [{ metadata }] }));
    } else if (lists === 1) {
      response.write(`${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 504 } })}\n`);
    }
  });
  const api = open({ server: new URL(url), credentials: async () => ({ ca: authority.cert, headers: {} }) });
  // Pauses end at once, and deadlines never.
  const clock = { after: (ms, call) => (ms <= 1000 && setImmediate(call), () => {}) } as Clock;
  const seen: unknown[] = [];
  const handlers = { changed: ({ metadata }) => seen.push(metadata.resourceVersion), deleted() {} };
  using scope = new Scope();
  await follow(api, '/things', handlers, { clock, log: pino({ level: 'silent' }), signal: scope.signal });
  await vi.waitFor(() => expect(seen).toEqual(['1', '2']), 30_000);
});
