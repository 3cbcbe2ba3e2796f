import { expect, test } from 'vitest';
import { RequestAudit } from '../../../../../../agent/hub/apiserver/auth/audit.ts';
import { listChanges } from '../../../../../../agent/hub/apiserver/query/changes.ts';
import { collectAnswer } from '../../../../../../shared/fleet/answer.ts';
import { CacheLab } from '../../../../support/cache-lab.ts';

test('a read of changes is in the audit log, with the start of its period', async () => {
  const lab = new CacheLab();
  const hub = await lab.startHub();
  await lab.connect(hub);
  const fromMs = Date.now();
  lab.member.set('a', 1);
  await lab.clock.advance(100);

  const lines: object[] = [];
  const { clock, signal } = hub.runtime;
  const log = { info: (line: object) => lines.push(line), warn: (line: object) => lines.push(line) };
  const request = { method: 'GET', headersDistinct: {} };
  const subject = { request, user: 'alice', path: '/changes', parameters: new URLSearchParams() };
  const audit = new RequestAudit(subject, { clock, log });
  const query = {
    targets: [{ resource: 'wd', names: [] }],
    table: false,
    detail: 'identity',
    timeoutMs: 1000,
  };
  const parameters = new URLSearchParams({
    query: JSON.stringify(query),
    changes: JSON.stringify({ fromMs, toMs: Date.now() }),
  });
  const rights = { allows: async () => true, maySee: async () => true };
  const call = {
    parameters,
    rights,
    audit,
    clock,
    signal,
    registry: hub.registry,
    metered: (member) => member,
  };
  await lab.finish(collectAnswer(listChanges(call)));
  audit.answered(200);
  expect(lines).toMatchObject([
    {
      audit: 'history',
      resource: 'widgets.example.com',
      at: new Date(fromMs).toISOString(),
      clusters: [hub.entry().name],
    },
  ]);
});
