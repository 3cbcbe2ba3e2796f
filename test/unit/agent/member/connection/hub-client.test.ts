import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { HubClient } from '../../../../../agent/member/connection/hub-client.ts';
import { hubTimeHeader } from '../../../../../shared/tunnel/messages.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

test.each([
  ['the hub answers, and one connection serves', { [hubTimeHeader]: 1 }, 1],
  ['something else answers, and each try looks the name up again', {}, 3],
])('%s', async (_, headers, expected) => {
  let connections = 0;
  const server = createServer((_request, response) => response.writeHead(200, headers).end('{}'));
  await once(server.on('connection', () => connections++).listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  using hub = new HubClient({
    route: () => ({ hubUrl: new URL(`http://127.0.0.1:${server.address().port}`) }),
    identity: { authorization: async () => 'Bearer token', observeHubTime() {} },
    deadlines: new ManualClock(),
  });
  for (let tries = 0; tries < 3; tries++) {
    await Promise.allSettled([hub.post('/heartbeat', () => ({}), 1000)]);
    // The pool takes a connection back a turn later.
    await setImmediate();
  }
  expect(connections).toBe(expected);
});
