import { expect, test } from 'vitest';
import { type ScanQuery, scanFleet } from '../../../../plugin/client/scan.ts';
import { conclude } from '../../../../plugin/output/conclusion.ts';
import { outcomeOfScan } from '../../../../plugin/output/scan-outcome.ts';
import type { Answer } from '../../../../shared/fleet/answer.ts';
import { filterPage } from '../../../../shared/member/filter.ts';
import { listOptionsSchema } from '../../../../shared/member/member.ts';
import type { Page } from '../../../../shared/member/page.ts';
import { answerOf, fresh, missing, stale } from '../../support/answers.ts';
import { objectsAt } from '../../support/broken-objects.ts';

const now = Date.parse('2020-03-01T12:00:00Z');
const { container, pod, running } = objectsAt(now);
const query: ScanQuery = { filter: { type: 'problems' }, timeoutMs: 1000 };
const healthy: Page = { rows: [{ object: pod([], { status: { phase: 'Succeeded' } }) }] };
const broken: Page = { rows: [...healthy.rows, { object: pod([container(running(300))]) }] };

function scan(answers: Record<string, Answer>, namespace?: string) {
  const kinds = Object.keys(answers).map((resource) => ({ resource, fieldSelector: undefined }));
  return scanFleet({ list: async ({ targets }) => answers[targets[0]!.resource]! }, kinds, {
    ...query,
    namespace,
  });
}

async function concludeNothing(answers: Record<string, Answer>, namespace?: string) {
  return conclude(outcomeOfScan(await scan(answers, namespace), { namespace, nothing: 'Nothing found' }));
}

test("a hub or agent that ignores the filter gives the same findings, by the hub's clock", async () => {
  const clusters = [
    await fresh('new', [filterPage(broken, query.filter, now)]),
    await fresh('old', [broken]),
  ];
  for (const { coverage } of clusters) coverage.asOf = new Date(now).toISOString();
  const { hits, coverage } = await scan({ pods: answerOf(...clusters) });
  expect(hits).toMatchObject(
    clusters.map(() => ({ name: 'web-1', found: [{ reason: 'NotReady', ageSeconds: 300 }] })),
  );
  expect(coverage.clusters.map(({ items }) => items)).toEqual([2, 2]);
});

test('a filter of a later version is ignored, so that the plugin can apply it', () => {
  const options = { table: false, detail: 'object', timeoutMs: 1 };
  expect(listOptionsSchema.parse({ ...options, filter: { type: 'newer' } })).toEqual(options);
});

test('nothing found is proven only by a whole answer in which something was examined', async () => {
  const whole = async () => answerOf(await fresh('a', [healthy]));
  expect(await concludeNothing({ pods: await whole() })).toEqual({
    code: 0,
    lines: ['Nothing found among the 1 object in 1 cluster.'],
  });
  expect((await concludeNothing({ pods: { ...(await whole()), hidden: 1 } })).code).toBe(3);
  expect(await concludeNothing({ pods: answerOf(await fresh('a', [{ rows: [] }])) }, 'shpo')).toEqual({
    code: 3,
    lines: [expect.stringContaining('no object was found in namespace "shpo", so nothing was examined')],
  });
});

test('a kind that is hidden, forbidden or damaged is named, and costs no other its findings', async () => {
  const answers = async () => ({
    pods: answerOf(await fresh('a', [broken])),
    nodes: { clusters: [], hidden: 1 },
    jobs: answerOf(missing('a', 'Forbidden')),
    services: answerOf(await fresh('a', [{ rows: [null] } as unknown as Page])),
  });
  const { hits, coverage } = await scan(await answers());
  expect(hits).toHaveLength(1);
  expect(coverage).toMatchObject({ complete: false, hidden: 0, clusters: [{ state: 'fresh' }] });
  const { code, lines } = await concludeNothing(await answers());
  expect(code).toBe(3);
  expect(lines.join('\n')).toMatch(
    /could not read nodes, jobs in a \(Forbidden\).*\n.*services in a \(APIError\)/,
  );
});

test('a kind that is not served, and a context that counts under another name, leave no gap', async () => {
  const jobs = await fresh('a', []);
  Object.assign(jobs.coverage, { reason: 'NotServed', aliases: ['b'] });
  const pods = answerOf(await fresh('a', [healthy]), await fresh('b', [healthy]));
  expect((await concludeNothing({ pods, jobs: answerOf(jobs) })).code).toBe(0);
});

test('a dark cluster keeps the findings of the kinds that are remembered', async () => {
  const { hits, coverage } = await scan({
    pods: answerOf(stale(await fresh('a', [broken]))),
    claims: answerOf(missing('a', 'Offline')),
  });
  expect(hits).toMatchObject([{ origin: { state: 'stale' } }]);
  expect(coverage.clusters).toMatchObject([{ state: 'stale', unread: [{ resource: 'claims' }] }]);
});

test('a namespace leaves out the kinds that have none', async () => {
  const { kinds } = await scan({ pods: answerOf(), nodes: answerOf() }, 'shop');
  expect(kinds).toEqual(['pods']);
});
