import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { type Scan, type ScanQuery, scanFleet } from '../../../../plugin/client/scan.ts';
import { conclude } from '../../../../plugin/output/conclusion.ts';
import { outcomeOfScan } from '../../../../plugin/output/scan-outcome.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { type Answer, collectAnswer } from '../../../../shared/fleet/answer.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import { filterPage } from '../../../../shared/member/filter.ts';
import { listPages } from '../../../../shared/member/list.ts';
import { listOptionsSchema } from '../../../../shared/member/member.ts';
import type { Page } from '../../../../shared/member/page.ts';
import { answerOf, fresh, pods } from '../../support/answers.ts';
import { objectsAt } from '../../support/broken-objects.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const now = Date.parse('2020-03-01T12:00:00Z');
const { container, pod, running } = objectsAt(now);
const query: ScanQuery = { filter: { type: 'problems' }, timeoutMs: 1000 };
const healthy: Page = { rows: [{ object: pod([], { status: { phase: 'Succeeded' } }) }] };
const broken: Page = { rows: [...healthy.rows, { object: pod([container(running(300))]) }] };

const kindsOf = (...resources: string[]) =>
  resources.map((resource) => ({ resource, fieldSelector: undefined }));

const scan = (answer: Answer, namespace?: string) =>
  scanFleet({ list: async () => answer }, kindsOf('pods', 'nodes'), { ...query, namespace });

const verdictOn = (scanned: Scan, namespace?: string) =>
  conclude(outcomeOfScan(scanned, { namespace, nothing: 'Nothing found' }));

const concludeNothing = async (answer: Answer, namespace?: string) =>
  verdictOn(await scan(answer, namespace), namespace);

test("a hub or agent that ignores the filter gives the same findings, by the hub's clock", async () => {
  const clusters = [
    await fresh('new', [filterPage(broken, query.filter, now)]),
    await fresh('old', [broken]),
  ];
  for (const { coverage } of clusters) coverage.asOf = new Date(now).toISOString();
  const { hits, coverage } = await scan(answerOf(...clusters));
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
  expect(await concludeNothing(await whole())).toEqual({
    code: 0,
    lines: ['Nothing found among the 1 object in 1 cluster.'],
  });
  expect((await concludeNothing({ ...(await whole()), hidden: 1 })).code).toBe(3);
  expect(await concludeNothing(answerOf(await fresh('a', [{ rows: [] }])), 'shpo')).toEqual({
    code: 3,
    lines: [expect.stringContaining('no object was found in namespace "shpo", so nothing was examined')],
  });
});

test.each([{ rows: [null] }, { rows: [], more: 0 }])(
  'the damaged page %j makes its cluster missing',
  async (page) => {
    const { code, lines } = await concludeNothing(
      answerOf(await fresh('a', [healthy]), await fresh('b', [page as Page])),
    );
    expect([code, lines.join()]).toEqual([3, expect.stringContaining('b is missing (APIError)')]);
  },
);

test('a namespace leaves out the kinds that have none', async () => {
  expect((await scan(answerOf(), 'shop')).kinds).toEqual(['pods']);
});

describe('through the engine', () => {
  const plurals = ['pods', 'services', 'events'];
  const resources = plurals.map((plural) => ({ ...pods, plural, singular: plural, kind: plural }));
  const catalogue = { resources, failedGroups: [] };
  const kinds = [...kindsOf('pods', 'services'), { resource: 'events', fieldSelector: 'type=Warning' }];
  const everything = ['pods/web-pods-', 'services/web-services-', 'events/web-events-type=Warning'];

  interface Setting {
    /** Answers in place of the API server, which otherwise has two pages, with a match on the first. */
    intercept?: (plural: string, token?: string) => void;
    isOld?: boolean;
    withheld?: string;
    /** The cluster is down, and these kinds are remembered. */
    remembered?: string[];
    /** How the cache fails for the other kinds. */
    lacking?: 'NotRemembered' | 'Unknown';
    wanted?: typeof kinds;
  }

  async function find({
    intercept,
    isOld,
    withheld,
    remembered,
    lacking = 'NotRemembered',
    wanted = kinds,
  }: Setting = {}) {
    const clock = new ManualClock();
    const api = {
      async request({ path, query: { fieldSelector = '', continue: token } }) {
        const plural = path.split('/').at(-1);
        intercept?.(plural, token);
        const items = [{ metadata: { name: token ? 'other' : `web-${plural}-${fieldSelector}` } }];
        const body = JSON.stringify({ metadata: { continue: token ? '' : 'next' }, items });
        return { status: 200, headers: {}, body: Readable.from([Buffer.from(body)]) };
      },
    };
    let requests = 0;
    const read = (request, signal) => listPages({ api, clock, timeoutMs: 1000, signal }, request);
    const member = {
      name: 'a',
      knownCatalogue: catalogue,
      catalogue: async () => catalogue,
      list(request, signal) {
        requests++;
        if (remembered) throw new FedError('Offline', 'it is silent');
        return read(isOld ? { ...request, more: undefined, filter: undefined } : request, signal);
      },
      cache: {
        async *listCached(request, signal) {
          if (!remembered?.includes(request.resource.plural)) throw new FedError(lacking, 'not kept');
          yield { type: 'recalled', asOf: now, ageMs: 0 };
          yield* read(request, signal);
        },
      },
    };
    const authorizer = {
      allows: async (_, { resource }) => resource !== withheld,
      refusal: () => 'not for you',
    };
    const { signal } = new AbortController();
    const list = (asked) =>
      collectAnswer(
        readFleet({ members: [{ member, exact: false }], query: asked, authorizer, clock, signal }),
      );
    const filter = { type: 'search', text: 'web' } as const;
    const scanned = await scanFleet({ list }, wanted, { ...query, filter, maxStaleMs: 1000 });
    const found = scanned.hits.map(({ resource, name }) => `${resource.kind}/${name}`);
    return { found, requests, cluster: scanned.coverage.clusters[0], ...verdictOn(scanned) };
  }

  test('all kinds take one request, each with its own selector', async () => {
    expect(await find()).toMatchObject({ found: everything, requests: 1, code: 0, cluster: { items: 6 } });
  });

  test('an agent that reads one list at a time gives the same answer', async () => {
    expect(await find({ isOld: true })).toMatchObject({ found: everything, code: 0, cluster: { items: 6 } });
  });

  test('a later list that expires repeats no finding', async () => {
    let expiries = 1;
    function intercept(plural, token) {
      if (plural === 'events' && token && expiries-- > 0) throw new FedError('Expired', 'too old');
    }
    expect(await find({ intercept })).toMatchObject({ found: everything, cluster: { items: 6 } });
    expect(expiries).toBeLessThan(0);
  });

  test('a kind that the user may not read is never asked for, and costs no other its findings', async () => {
    const asked = new Set();
    const result = await find({ withheld: 'services', intercept: (plural) => asked.add(plural) });
    expect(result).toMatchObject({ found: [everything[0], everything[2]], code: 3 });
    expect(result.lines.join()).toContain('could not read services in a (Forbidden): not for you');
    expect([...asked]).toEqual(['pods', 'events']);
  });

  test('none of a kind counts if the member refuses it halfway', async () => {
    function intercept(plural, token) {
      if (plural === 'services' && token) throw new FedError('Forbidden', 'no');
    }
    expect(await find({ intercept })).toMatchObject({
      found: [everything[0], everything[2]],
      code: 3,
      cluster: { state: 'fresh', items: 4, unread: [{ resource: 'services', reason: 'Forbidden' }] },
    });
  });

  test('a kind that the member fails to list costs no other its findings', async () => {
    function intercept(plural) {
      if (plural === 'events') throw new FedError('APIError', 'it cannot decode one');
    }
    expect(await find({ intercept })).toMatchObject({
      found: everything.slice(0, 2),
      code: 3,
      cluster: { state: 'fresh', unread: [{ resource: 'events', reason: 'APIError' }] },
    });
  });

  test('a context that cannot be reached is tried once, and not for each kind', async () => {
    function intercept() {
      throw new FedError('ContextUnreachable', 'no route');
    }
    expect(await find({ intercept })).toMatchObject({ requests: 1, cluster: { state: 'missing' } });
  });

  test("a replica's copies are shown although the owner does not answer for the other kinds", async () => {
    expect(await find({ remembered: ['services'], lacking: 'Unknown' })).toMatchObject({
      found: [everything[1]],
      cluster: { state: 'stale' },
    });
  });

  test('a kind that is not served leaves no gap', async () => {
    expect(await find({ wanted: [...kinds, ...kindsOf('widgets')] })).toMatchObject({
      found: everything,
      code: 0,
    });
  });

  test('a dark cluster keeps the findings of the kinds that are remembered, and is missing with none', async () => {
    const result = await find({ remembered: ['services'] });
    expect(result).toMatchObject({
      found: [everything[1]],
      requests: 1,
      cluster: { state: 'stale' },
      code: 3,
    });
    expect(result.lines.join()).toContain('could not read pods, events in a (no last-known rows)');
    expect((await find({ remembered: [] })).cluster).toMatchObject({ state: 'missing', reason: 'Offline' });
  });
});
