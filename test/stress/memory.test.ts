import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { stallMs } from '../../agent/hub/apiserver/proxy/responses.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import type { ApiResponse } from '../../shared/kube/transport.ts';
import { takePeakBytes } from '../bench/measure.ts';
import { type Crowd, doors, residentLimits, startCrowd } from '../harness/start-crowd.ts';
import { waitFor } from '../harness/wait-for.ts';

let crowd: Crowd;
let readySince: string | undefined;
/** It stalls from the start, so that its deadline passes while the other tests run. */
let forgotten: ApiResponse;

const isEndless = ({ pathname }: URL) => pathname.endsWith('/endless/configmaps');
function* endless() {
  for (const piece = Buffer.alloc(1 << 16, ' '); ;) yield piece;
}

beforeAll(async () => {
  crowd = await startCrowd();
  readySince = (await crowd.fleet.waitForState('big', 'Ready')).since;
  const { interceptor } = crowd.member;
  const serve = interceptor.handler!;
  interceptor.handler = (exchange) =>
    isEndless(exchange.url)
      ? pipeline(Readable.from(endless()), exchange.response).catch(() => {})
      : serve(exchange);
  forgotten = await crowd.client.request({
    path: `${queryPath}/clusters/big/proxy/api/v1/namespaces/endless/configmaps`,
  });
});
afterAll(() => crowd?.fleet.stop());

async function expectWithinLimits(): Promise<void> {
  const { fleet, member } = crowd;
  expect(takePeakBytes(fleet.hub.pid!)).toBeLessThan(residentLimits.hub);
  expect(takePeakBytes(member.agent.pid!)).toBeLessThan(residentLimits.agent);
  expect(await fleet.clusterState('big')).toMatchObject({ state: 'Ready', since: readySince });
}

/** By the same user as the stalled readers. */
async function expectSmallQueries(): Promise<void> {
  const { fleet } = crowd;
  expect(await fleet.fed(['get', 'namespaces'])).toMatchObject({ code: 0, stderr: '' });
  for (const context of ['fleets/all', 'clusters/big']) {
    const { items } = await fleet.controlPlane.api.get(`${queryPath}/${context}/proxy/api/v1/namespaces`);
    expect(items.length).toBeGreaterThan(0);
  }
}

async function countItems({ status, body }: ApiResponse): Promise<[number, number | string]> {
  const { items, reason } = JSON.parse(await text(body));
  return [status, items?.length ?? reason];
}

test('50 readers of 40 MB stall in the fleet context: those without room get 429, and another user reads it whole', async () => {
  const request = doors['the fleet context']('large-random');
  using stalled = await crowd.stall(50, request, expectSmallQueries);
  const headers = { 'impersonate-user': 'another', 'impersonate-group': 'system:masters' };
  expect(await countItems(await crowd.client.request({ ...request, headers }))).toEqual([200, 40]);
  const answers = await Promise.all(stalled.answers);
  await expectWithinLimits();
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 429]));
  expect(await countItems(answers.find(({ status }) => status === 429)!)).toEqual([429, 'Throttled']);
}, 180_000);

test('50 readers of 40 MB of last-known data stall', async () => {
  using _ = await crowd.stall(50, doors['get --cached']('large-random'), expectSmallQueries);
  await expectWithinLimits();
});

test('12 gets read 40 MB at once, and all are whole', async () => {
  const gets = await Promise.all(Array.from({ length: 12 }, () => crowd.get('large-repetitive')));
  expect(gets).toEqual(Array(12).fill({ code: 0, stderr: '', isWhole: true }));
  await expectWithinLimits();
});

test('a reader that stays stalled is dropped, and sees a failure', async () => {
  await waitFor(() => ![...crowd.member.interceptor.open].some(isEndless), { timeoutMs: 1.5 * stallMs });
  expect(forgotten.status).toBe(200);
  await expect(text(forgotten.body)).rejects.toMatchObject({ code: 'ConnectionLost' });
});
