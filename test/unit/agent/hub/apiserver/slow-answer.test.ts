import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createApiServer } from '../../../../../agent/hub/apiserver/index.ts';
import { Config } from '../../../../../agent/hub/config/index.ts';
import { HubTransport } from '../../../../../plugin/client/hub/transport.ts';
import { pluginPath } from '../../../../../shared/api/endpoints.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { waitingEveryMs } from '../../../../../shared/fleet/answer.ts';
import { ApiClient } from '../../../../../shared/kube/client.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const request = { path: `${pluginPath}/clusters`, query: { selection: '{"include":["a"]}', brief: true } };

/** A hub with one cluster, whose access reviews wait for `review`. */
async function startSlowHub() {
  const [life, clock] = [new Scope(), new ManualClock()];
  let review: (allowed: boolean) => void;
  const reviewed = new Promise((resolve) => (review = (allowed) => resolve({ status: { allowed } })));
  const object = { metadata: { name: 'a' } };
  const entry = { object, health: { object, liveStatus: { state: 'Ready' } } };
  const proxy = {
    allowedNames: [],
    userHeaders: ['user'],
    uidHeaders: [],
    groupHeaders: [],
    extraPrefixes: [],
  };
  const logged = [];
  const hub = createApiServer(
    {
      controlPlane: { json: () => reviewed },
      registry: { entries: new Map([['a', entry]]), catchUp() {} },
      settings: new Config(),
      cache: { awaitCatalogues() {} },
      peers: { provide() {}, membership: { hasJoined: true, changes: new Notifier() } },
      stopping: life.signal,
      frontProxy: () => proxy,
    },
    { clock, signal: life.signal, log: { info: (line) => logged.push(line) } },
  );
  const responses = [];
  const front = createServer((incoming, response) => {
    Object.assign(incoming.socket, { authorized: true, getPeerCertificate: () => ({}) });
    responses.push(response);
    hub.emit('request', incoming, response);
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  const server = new URL(`http://127.0.0.1:${(front.address() as AddressInfo).port}`);
  const client = new ApiClient({ server, credentials: async () => ({ headers: { user: 'alice' } }) });
  onTestFinished(async () => {
    await client.close();
    front.close();
    life.abort();
  });
  /** Lets the answer become slow, and returns whether the hub showed a sign of life before the review. */
  async function reviewLate(allowed: boolean): Promise<boolean> {
    await vi.waitFor(() => expect(responses).toHaveLength(1), { interval: 2 });
    await clock.advance(3 * waitingEveryMs);
    const { headersSent } = responses[0];
    review(allowed);
    return headersSent;
  }
  return {
    client,
    plugin: new HubTransport({ client, timeoutMs: 15_000 }, new ManualClock()),
    reviewLate,
    logged,
  };
}

test.each([
  [true, { items: [{ metadata: { name: 'a' }, status: { state: 'Ready' } }] }],
  [false, { name: 'FedError', code: 'Forbidden' }],
])('a slow answer shows life early, and keeps its meaning (allowed: %s)', async (allowed, outcome) => {
  const { plugin, reviewLate, logged } = await startSlowHub();
  const answer = plugin.json(request).catch((error: unknown) => error);
  expect(await reviewLate(allowed)).toBe(true);
  expect(await answer).toMatchObject(outcome);
  await expect.poll(() => logged).toMatchObject(allowed ? [] : [{ audit: 'refusal', user: 'alice' }]);
});

test('a client that does not know of early heads gets a slow refusal as a status code', async () => {
  const { client, reviewLate } = await startSlowHub();
  const response = client.request(request);
  expect(await reviewLate(false)).toBe(false);
  expect((await response).status).toBe(403);
});
