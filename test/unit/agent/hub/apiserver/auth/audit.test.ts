import { expect, test } from 'vitest';
import { gatherMs, RequestAudit } from '../../../../../../agent/hub/apiserver/auth/audit.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { createLogger, limitRepeats } from '../../../../../../shared/base/logger.ts';
import { pastMoment, pods } from '../../../../support/answers.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const pod = '/api/v1/namespaces/shop/pods/web';

function startLog() {
  const [clock, lines] = [new ManualClock(), []];
  const log = createLogger(limitRepeats(clock), { write: (line) => lines.push(JSON.parse(line)) });
  const open = (method: string, path: string, rest = {}) => {
    const request = { method, headersDistinct: { 'audit-id': ['id'] } };
    const subject = { request, user: 'alice', cluster: 'eu-1', path, parameters: new URLSearchParams() };
    return new RequestAudit({ ...subject, ...rest }, { clock, log });
  };
  return { clock, lines, open };
}

test.each([
  ['GET', pod, 200, []],
  ['GET', `${pod}/exec`, 101, ['exec']],
  ['POST', `${pod}/portforward`, 101, ['exec']],
  ['DELETE', pod, 200, ['write']],
  ['PATCH', pod, undefined, ['write']],
  ['POST', '/api/v1/../x', 400, ['write']],
  ['PATCH', pod, 403, ['refusal']],
  ['GET', '/metrics', 403, ['refusal']],
])('%s %s with the answer %s is logged as %j', (method, path, status, kinds) => {
  const { lines, open } = startLog();
  const audit = open(method, path);
  audit.answered(status);
  audit.answered(200);
  expect(lines.map((line) => [line.audit, line.status])).toEqual(kinds.map((kind) => [kind, status]));
});

test('no line is left out, however many are alike', () => {
  const { lines, open } = startLog();
  for (let count = 0; count < 50; count++) open('DELETE', pod).answered(200);
  expect(lines).toHaveLength(50);
});

test('a line has neither the path behind a proxy nor the message of an error', () => {
  const { lines, open } = startLog();
  const audit = open('POST', `${pod}/proxy/login/s3cret`);
  audit.failed(new FedError('Forbidden', 'the value s3cret is not allowed'));
  audit.answered(403);
  expect(lines).toMatchObject([{ reason: 'Forbidden', name: 'web', subresource: 'proxy' }]);
  expect(JSON.stringify(lines)).not.toContain('s3cret');
});

test('a watch that many clusters refuse again and again gets one line, while it is open', async () => {
  const { clock, lines, open } = startLog();
  const audit = open('GET', '/watch', { cluster: undefined });
  for (let round = 0; round < 3; round++) {
    for (let index = 0; index < 130; index++)
      audit.refused(`c${index}`, { verb: 'watch', resource: 'secrets' }, 'hub');
    await clock.advance(gatherMs);
    expect(lines).toMatchObject([{ audit: 'refusal', resource: 'secrets', moreClusters: 30 }]);
  }
  audit.answered(200);
  expect(lines).toHaveLength(1);
});

test('a shell whose right is revoked gets a second line', () => {
  const { lines, open } = startLog();
  const audit = open('GET', `${pod}/exec`);
  audit.answered(101);
  audit.revoked();
  audit.answered(101);
  expect(lines).toMatchObject([{ audit: 'exec' }, { audit: 'refusal', reason: 'Revoked' }]);
});

test('a read of the past gets one line with its moment and its clusters, and a live one none', async () => {
  const { lines, open } = startLog();
  async function* parts() {
    for (const cluster of ['b', 'a']) yield { type: 'part', cluster, target: 0, resource: pods };
  }
  for (const at of [undefined, Date.parse(pastMoment)]) {
    const audit = open('GET', '/list', { cluster: undefined });
    const query = { targets: [{ resource: 'po', names: ['web'] }], namespace: 'shop', at };
    for await (const event of audit.readingPast(query, parts())) expect(event.type).toBe('part');
    audit.answered(200);
  }
  const what = { verb: 'get', resource: 'pods', namespace: 'shop', name: 'web' };
  expect(lines).toMatchObject([
    { audit: 'history', user: 'alice', at: pastMoment, clusters: ['a', 'b'], ...what },
  ]);
});
