import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { describeFields } from '../../../../../plugin/commands/changes/fields.ts';
import { outcomeOfChanges } from '../../../../../plugin/commands/changes/outcome.ts';
import { changesAsJson, tabulateChanges } from '../../../../../plugin/commands/changes/printer.ts';
import { seenClusters } from '../../../../../plugin/commands/changes/seen.ts';
import { buildTimeline } from '../../../../../plugin/commands/changes/timeline.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { collectAnswer } from '../../../../../shared/fleet/answer.ts';
import type { Authorizer } from '../../../../../shared/fleet/authorizer.ts';
import { ChangesRead } from '../../../../../shared/fleet/changes-read.ts';
import { readFleet } from '../../../../../shared/fleet/read-fleet.ts';
import { summarizeChange } from '../../../../../shared/kube/change-summary.ts';
import { changesEvents, type Gap, type RecordedChange } from '../../../../../shared/member/changes.ts';
import type { ApiResource, Member, MemberCache } from '../../../../../shared/member/member.ts';
import { absentMember } from '../../../../../shared/member/wrappers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const minute = (count: number): number => Date.parse('2027-01-02T10:00:00Z') + count * 60_000;
const period = { fromMs: minute(0), toMs: minute(60) };

function resourceOf(kind: string, group = '', namespaced = true): ApiResource {
  const singular = kind.toLowerCase();
  return {
    group,
    version: 'v1',
    plural: `${singular}s`,
    singular,
    kind,
    namespaced,
    shortNames: [],
    categories: [],
  };
}
const resources = [
  resourceOf('Deployment', 'apps'),
  resourceOf('Node', '', false),
  resourceOf('Event'),
  resourceOf('ConfigMap'),
];

interface List {
  changes?: RecordedChange[];
  gaps?: Gap[];
  fieldSelector?: string;
  /** It fails after its pages. */
  isCut?: boolean;
}

function memberOf(name: string, lists: Record<string, List>): Member {
  const listChanges: MemberCache['listChanges'] = async function* (filter, asked) {
    const { plural } = filter.resource;
    if (plural === 'configmaps') throw new FedError('NotRemembered', 'the hub does not remember configmaps');
    const { changes = [], gaps = [], fieldSelector, isCut } = lists[plural] ?? {};
    for await (const event of changesEvents([changes], {
      filter,
      period: asked,
      seen: () => ({ gaps, fieldSelector }),
    }))
      if (event.type !== 'covered' || !isCut) yield event;
  };
  return {
    ...absentMember(name, new FedError('Offline', 'no member is asked')),
    knownCatalogue: { resources, failedGroups: [] },
    cache: { listChanges } as MemberCache,
  };
}

interface Options {
  type?: string;
  namespace?: string;
  labelSelector?: string;
  withStatus?: boolean;
  allows?: Authorizer['allows'];
}

/** Runs the hub's read and the plugin's output together. */
async function changes(fleet: Record<string, Record<string, List>>, options: Options = {}) {
  const { type, namespace, labelSelector, withStatus, allows = async () => true } = options;
  const isEveryKind = type === undefined;
  const targets = (type?.split(',') ?? ['deployments', 'nodes', 'events']).map((resource) => ({
    resource,
    names: [],
  }));
  const events = readFleet(
    {
      members: Object.entries(fleet).map(([name, lists]) => ({
        member: memberOf(name, lists),
        exact: false,
      })),
      query: { targets, namespace, labelSelector, table: false, detail: 'identity', timeoutMs: 1000 },
      authorizer: { allows, refusal: () => 'you may not' },
      clock: new ManualClock(),
      signal: new AbortController().signal,
    },
    (selected, read) => new ChangesRead(selected, read, { ...period, withStatus, isEveryKind }),
  );
  const answer = await collectAnswer(events);
  for (const { gaps } of answer.clusters) gaps.states = { changes: [], isCut: false };
  const clusters = seenClusters(answer, isEveryKind);
  const rows = buildTimeline(answer, clusters);
  const screen = { width: Infinity, hasColour: false };
  const [, ...cells] = tabulateChanges(rows, { nowMs: period.toMs, hasNamespace: false, screen });
  const outcome = outcomeOfChanges({
    answer,
    clusters,
    rows,
    period,
    namespace,
    isEveryKind,
    doubt: undefined,
  });
  const { lines, code } = conclude(outcome);
  const json = [...changesAsJson(rows, { ...period, complete: true, hidden: 0, clusters })].join('');
  return { rows, table: cells.map((row) => row.join(' | ')), stderr: lines.join('\n'), code, json };
}

function scaled(at: number, from: number, to: number, more: Partial<RecordedChange> = {}): RecordedChange {
  const fields = [{ path: ['spec', 'replicas'], from, to }];
  return {
    type: 'modified',
    fields,
    atMs: minute(at),
    namespace: 'shop',
    name: 'web',
    manager: 'me',
    ...more,
  };
}
const deployments = (...list: RecordedChange[]) => ({ deployments: { changes: list } });
const outage = (from: number, to: number): Gap => ({
  fromMs: minute(from),
  toMs: minute(to),
  code: 'Offline',
  message: 'no heartbeat',
});

describe('the timeline', () => {
  test('one change in many clusters is one row, and its revert and its repeat are others', async () => {
    const { table, code } = await changes({
      a: deployments(scaled(1, 1, 2), scaled(5, 2, 1), scaled(9, 1, 2)),
      b: deployments(scaled(2, 1, 2), scaled(5, 2, 1)),
      c: deployments(scaled(10, 1, 2)),
    });
    expect(table).toEqual([
      '10:01:00Z to 10:02:00Z | a,b | deployment/web | modified | me | replicas: 1 → 2',
      '10:05:00Z | a,b | deployment/web | modified | me | replicas: 2 → 1',
      '10:09:00Z to 10:10:00Z | a,c | deployment/web | modified | me | replicas: 1 → 2',
    ]);
    expect(code).toBe(0);
  });

  test("whatever the clusters and the clock do, the rows hold each cluster's changes once and in order", async () => {
    const history = fc.array(fc.tuple(fc.nat(60), fc.nat(2)), { maxLength: 8 });
    const property = fc.asyncProperty(
      fc.array(history, { minLength: 1, maxLength: 4 }),
      async (histories) => {
        const fleet = histories.map((each, name) => [
          name,
          deployments(...each.map(([at, to]) => scaled(at, 9, to))),
        ]);
        const { json } = await changes(Object.fromEntries(fleet));
        const items: { fields: { to: number }[]; clusters: { name: string; end: string }[] }[] =
          JSON.parse(json).items;
        const shown = histories.map((_, index) =>
          items.flatMap(({ fields, clusters }) =>
            clusters
              .filter(({ name }) => name === `${index}`)
              .map(({ end }) => [Date.parse(end), fields[0]!.to]),
          ),
        );
        expect(shown).toEqual(histories.map((each) => each.map(([at, to]) => [minute(at), to])));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('what a new list revealed is between two times, even if the first is before the period', async () => {
    const revealed = scaled(4, 1, 2, { sinceMs: minute(-10) });
    const { table, stderr, code } = await changes({
      a: {
        deployments: { changes: [scaled(-20, 0, 1), revealed], gaps: [outage(0, 4)] },
        nodes: { gaps: [outage(0, 5)] },
      },
      b: deployments(scaled(3, 1, 2)),
    });
    expect(table).toEqual([
      '10:00:00Z to 10:05:00Z | a | cluster | unseen | <none> | Offline: no heartbeat',
      '10:03:00Z | b | deployment/web | modified | me | replicas: 1 → 2',
      'between 09:50:00Z and 10:04:00Z | a | deployment/web | modified | me | replicas: 1 → 2',
    ]);
    expect(stderr).toContain('did not see a from 2027-01-02T10:00:00Z to 2027-01-02T10:05:00Z (Offline)');
    expect(code).toBe(3);
  });

  test('a change that one cluster told of a moment late still shares its row', async () => {
    const late = scaled(1.2, 1, 2, { sinceMs: minute(0.9) });
    expect((await changes({ a: deployments(scaled(1, 1, 2)), b: deployments(late) })).table).toEqual([
      'between 10:00:54Z and 10:01:12Z | a,b | deployment/web | modified | me | replicas: 1 → 2',
    ]);
  });

  test('outages share a row only if they were at the same time', async () => {
    const down = (from: number, to: number) => ({ nodes: { gaps: [outage(from, to)] } });
    const { table } = await changes({ a: down(1, 5), b: down(1.5, 5), c: down(2, 40) });
    expect(table.map((row) => row.split(' | ', 2).join(' '))).toEqual([
      '10:01:00Z to 10:05:00Z a,b',
      '10:02:00Z to 10:40:00Z c',
    ]);
  });

  test('a selector matches an object before or after its change', async () => {
    const [web, api] = [{ app: 'web' }, { app: 'api' }];
    const fleet = {
      a: deployments(
        scaled(1, 1, 2, { name: 'left', labels: api, oldLabels: web }),
        scaled(2, 1, 2, { name: 'came', labels: web, oldLabels: api }),
        scaled(3, 1, 2, { name: 'other', labels: api }),
        scaled(4, 1, 2, { name: 'elsewhere', labels: web, namespace: 'bank' }),
      ),
    };
    const { rows } = await changes(fleet, { labelSelector: 'app=web', namespace: 'shop' });
    expect(rows.map(({ occurrences }) => occurrences[0].name)).toEqual(['left', 'came']);
  });

  test('text from a cluster stays text', async () => {
    const text = 'x\u001b[2J\u009b\n\u202e';
    const fields = [{ path: ['data', text], from: 2n ** 60n, to: text }];
    const { table, json } = await changes({
      a: deployments(scaled(1, 0, 0, { name: text, manager: text, fields })),
    });
    expect(table.join() + json.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(json).toContain('"from":1152921504606846976');
    expect(JSON.parse(json).items).toMatchObject([{ name: text, manager: text, fields: [{ to: text }] }]);
  });
});

describe('"No changes"', () => {
  test('is said of a period that was seen, with the kinds that it covers', async () => {
    const noisy = { a: { events: { changes: [scaled(1, 1, 2)] } }, b: {} };
    expect(await changes(noisy)).toMatchObject({
      stderr: 'No changes to deployments.apps, nodes in 2 clusters since 2027-01-02T10:00:00Z.',
      code: 0,
    });
    expect((await changes(noisy, { type: 'events' })).table).toHaveLength(1);
    expect((await changes(noisy, { namespace: 'shop' })).stderr).toContain(
      'to deployments.apps in namespace',
    );
  });

  test('does not hide changes of status', async () => {
    const fleet = { a: deployments(scaled(1, 1, 2, { isStatus: true })) };
    expect((await changes(fleet)).stderr).toMatch(/^No changes .*, except 1 change of status alone/);
    expect((await changes(fleet, { withStatus: true })).table).toHaveLength(1);
  });

  test.each<[string, Record<string, List>, Options, string]>([
    ['a gap in one kind', { nodes: { gaps: [outage(1, 2)] } }, {}, 'did not see the nodes of b from'],
    ['a kind that is partly remembered', { nodes: { fieldSelector: 'x=y' } }, {}, 'only those with x=y'],
    ['a kind that is not remembered', {}, { type: 'nodes,configmaps' }, 'did not cover configmaps in a, b'],
    ['a kind that is not served', {}, { type: 'nodes,nods' }, 'did not serve nods'],
    [
      'an answer that is cut',
      { nodes: { changes: [scaled(1, 1, 2)], isCut: true } },
      {},
      'cut before their end',
    ],
    ['a hidden cluster', {}, { allows: async (name) => name === 'a' }, 'left out 1 cluster'],
    [
      'a named kind that is forbidden',
      {},
      { type: 'nodes,deployments', allows: async (_, { resource }) => resource !== 'nodes' },
      'did not cover nodes in a, b (Forbidden)',
    ],
  ])('is not said with %s', async (_, b, options, why) => {
    const { stderr, code, table } = await changes({ a: {}, b }, options);
    expect(stderr).toContain(why);
    expect(stderr + table.join()).not.toMatch(/No changes|modified/);
    expect(code).toBe(3);
  });

  test('a kind that no cluster has history of is an error', async () => {
    const { stderr, code } = await changes({ a: {} }, { type: 'configmaps' });
    expect(stderr).toMatch(/error: the hub has no history of this .* init --remember$/);
    expect(code).toBe(1);
  });

  test('without a type, a kind that the user may not read is named and not read', async () => {
    const allows: Options['allows'] = async (_, { resource }) => resource !== 'nodes';
    const { stderr, table, code } = await changes(
      { a: { nodes: { changes: [scaled(1, 1, 2)] } } },
      { allows },
    );
    expect(stderr).toMatch(
      /^No changes to deployments.apps in 1 cluster .*\nnote: left out nodes in a, which you/,
    );
    expect([table, code]).toEqual([[], 0]);
  });
});

describe('the short names of fields', () => {
  const pod = (spec: object) => ({ spec: { template: { spec } } });
  const web = (more: object) => ({ name: 'web', image: 'reg:5000/web:v41', ...more });
  const sidecar = { name: 'proxy', image: 'proxy:1' };
  test.each<[object, object, string]>([
    [
      pod({ containers: [web({})] }),
      pod({ containers: [web({ image: 'reg:5000/web:v42' })] }),
      'image: v41 → v42',
    ],
    [
      pod({ containers: [web({})], initContainers: [sidecar] }),
      pod({ containers: [web({ image: 'other:v41' })], initContainers: [sidecar] }),
      'containers[web].image: reg:5000/web:v41 → other:v41',
    ],
    [
      pod({ containers: [web({ env: [{ name: 'LEVEL', value: 'a b' }] })] }),
      pod({ containers: [web({ env: [{ name: 'LEVEL', value: '' }] })] }),
      'env[LEVEL].value: "a b" → ""',
    ],
    [
      pod({ containers: [web({}), sidecar] }),
      pod({ containers: [sidecar, web({})] }),
      'order of containers: ["web","proxy"] → ["proxy","web"]',
    ],
    [
      pod({ securityContext: { runAsUser: 1 } }),
      pod({ securityContext: { runAsUser: '1' } }),
      'template.securityContext.runAsUser: 1 → "1"',
    ],
    [{}, { metadata: { name: 'web', labels: { 'a.io/b': 'c' } } }, 'labels["a.io/b"]: <none> → c'],
    [{ spec: { status: 'on' } }, { spec: {} }, 'spec.status: on → <none>'],
  ])('%#', (before, after, expected) => {
    const [a, b] = [before, after].map((rest) => ({ metadata: { name: 'web' }, ...rest }));
    expect(describeFields(summarizeChange(a, b)!)).toBe(expected);
  });
});
