import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { readHubClock } from '../../../../../plugin/client/hub/clock.ts';
import type { ControlPlane } from '../../../../../plugin/client/hub/control-plane.ts';
import { listFleet } from '../../../../../plugin/client/hub/streams.ts';
import { checkWayToHub } from '../../../../../plugin/commands/diagnose/fleet.ts';
import { encodeRecord, recordsMediaType } from '../../../../../shared/base/byte-streams.ts';
import { ApiClient } from '../../../../../shared/kube/client.ts';
import { apiServicePath } from '../../../../harness/paths.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { refusal } from '../../../support/refusal.ts';

const request = {
  query: { targets: [{ resource: 'pods', names: [] }], table: true, detail: 'identity', timeoutMs: 1 },
  selection: {},
} satisfies Parameters<typeof listFleet>[1];
const waiting = encodeRecord({ type: 'waiting', clusters: ['a'] } as { type: string });

/** A control plane that is up, in front of a hub that answers as `answer` says. */
async function planeWith(answer: (response: ServerResponse) => void): Promise<ControlPlane> {
  const server = createServer(({ url }, response) => {
    if (['/version', '/api', apiServicePath].includes(url!)) response.end('{}');
    else answer(response.setHeader('content-type', recordsMediaType));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const client = new ApiClient({ server: url, credentials: async () => ({ headers: {} }) });
  onTestFinished(async () => {
    await client.close();
    server.close();
  });
  return {
    client,
    context: 'test',
    namespace: 'default',
    timeoutMs: 15_000,
    [Symbol.asyncDispose]: async () => {},
  };
}

test('a long answer is never cut while the hub is heard', async () => {
  let hub: ServerResponse;
  const plane = await planeWith((response) => (hub ??= response) === response && response.write(waiting));
  const clock = new ManualClock();
  const onWaiting = async () => {
    await clock.advance(14_000);
    if (clock.now() < 600_000) hub.write(waiting);
    else hub.end(encodeRecord({ type: 'end', clusters: 0, hidden: 1 } as { type: string }));
  };
  expect(await listFleet(plane, request, () => void onWaiting(), clock)).toEqual({
    clusters: [],
    hidden: 1,
  });
});

test('the hub falls silent in the middle of an answer', async () => {
  let requests = 0;
  const plane = await planeWith((response) => requests++ === 0 && response.write(waiting));
  const clock = new ManualClock();
  await expect(listFleet(plane, request, () => void clock.advance(15_001), clock)).rejects.toMatchObject({
    code: 'HubDown',
    message: expect.stringContaining('no answer in 15s'),
  });
});

test('the answer ends between two records', async () => {
  const plane = await planeWith((response) => response.end(waiting));
  await expect(listFleet(plane, request)).rejects.toThrow("the hub's answer was cut; try again");
});

test("the hub's own login to the control plane fails", async () => {
  const event = { type: 'error', code: 'Unauthorized', message: 'a review failed' };
  const plane = await planeWith((response) => response.end(encodeRecord(event)));
  await expect(listFleet(plane, request)).rejects.toThrow('the hub could not answer (a review failed)');
});

const unavailable = (details?: object) =>
  planeWith((response) =>
    response.writeHead(503).end(JSON.stringify({ kind: 'Status', code: 503, message: 'not now', details })),
  );

test.each([
  [
    'the control plane is still starting',
    { retryAfterSeconds: 5 },
    'the control plane of context "test" is still starting (not now)',
    { hop: 'control-plane', reason: 'Unavailable' },
  ],
  ['the hub is not there', undefined, 'the hub is down (not now)', { hop: 'hub', reason: 'HubDown' }],
])('a 503 when %s', async (_, details, message, check) => {
  const plane = await unavailable(details);
  await expect(listFleet(plane, request)).rejects.toThrow(message);
  const checks = await checkWayToHub(plane, false);
  expect(checks.filter(({ status }) => status === 'fail')).toMatchObject([check]);
});

test('a captive portal answers with a web page', async () => {
  const plane = await planeWith((response) => response.setHeader('content-type', 'text/html').end('<html>'));
  await expect(listFleet(plane, request)).rejects.toMatchObject({ code: 'UnexpectedAnswer' });
});

test('a replica that ignores the moment, or a hub that has no clock to read, must be upgraded', async () => {
  const done = { type: 'done', coverage: { name: 'a', state: 'fresh', items: 0 }, gaps: {} };
  const live = Buffer.concat([done, { type: 'end', clusters: 1, hidden: 0 }].map(encodeRecord));
  const plane = await planeWith((response) =>
    response.writeHead(response.req.url!.includes('/time') ? 404 : 200).end(live),
  );
  const upgrade = refusal(/upgrade it with: kubectl fed init/, 'VersionMismatch');
  await expect(listFleet(plane, { ...request, query: { ...request.query, at: 0 } })).rejects.toEqual(upgrade);
  await expect(readHubClock(plane)).rejects.toEqual(upgrade);
});
