import { EventEmitter, getEventListeners } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createApiServer } from '../../../../../agent/hub/apiserver/index.ts';
import { Config } from '../../../../../agent/hub/config/index.ts';
import { queryPath } from '../../../../../shared/api/endpoints.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

test('a hub that drains ends its watches alone, and till then keeps no listener for each', async () => {
  const [life, stopping] = [new Scope(), new Scope()];
  const signals = [];
  const server = createApiServer(
    {
      controlPlane: { json: ({ signal }) => new Promise(() => signals.push(signal)) },
      registry: { catchUp: (signal) => signal.throwIfAborted() },
      settings: new Config(),
      cache: { awaitCatalogues() {} },
      peers: { provide() {}, membership: { hasJoined: true, changes: new Notifier() } },
      stopping: stopping.signal,
      frontProxy: () => ({
        allowedNames: [],
        userHeaders: ['user'],
        uidHeaders: [],
        groupHeaders: [],
        extraPrefixes: [],
      }),
    },
    { clock: new ManualClock(), signal: life.signal },
  );
  function ask(query: string): void {
    const url = `${queryPath}/fleets/all/proxy/version${query}`;
    const socket = { authorized: true, getPeerCertificate: () => ({}) };
    const request = { method: 'GET', url, socket, headers: {}, headersDistinct: { user: ['alice'] } };
    server.emit('request', request, new EventEmitter());
  }
  const idle = getEventListeners(stopping.signal, 'abort').length;
  for (const query of ['', '?watch=1', '?watch=1']) ask(query);
  await setImmediate();
  expect(getEventListeners(stopping.signal, 'abort')).toHaveLength(idle);

  stopping.abort();
  ask('?watch=1');
  await setImmediate();
  expect(signals.map(({ aborted }) => aborted)).toEqual([false, true, true, true]);
});
