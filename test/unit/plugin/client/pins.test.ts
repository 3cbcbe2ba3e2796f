import { describe, expect, test } from 'vitest';
import { narrowSelection } from '../../../../plugin/client/fleet/pins.ts';
import type { SelectedFleet, WatchInput } from '../../../../plugin/client/fleet/selected-fleet.ts';
import { readPages } from '../../../../plugin/client/answer.ts';
import { honourPins } from '../../../../plugin/client/honour-pins.ts';
import { buildQuery, settleNames } from '../../../../plugin/client/query.ts';
import { evaluateGates, type Gates } from '../../../../plugin/commands/get/gates.ts';
import { outcomeOfAnswer } from '../../../../plugin/output/answer-outcome.ts';
import type { ClusterAnswer } from '../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../shared/fleet/query.ts';
import { answerOf, fresh, missing, pods, table } from '../../support/answers.ts';

const queryOf = (...operands: string[]): FleetQuery => ({
  ...buildQuery({ timeout: '1s' }, operands),
  table: false,
  detail: 'object',
});

/** A fleet whose clusters have these objects, and know nothing of pins. A cluster with `undefined` is down. */
function fleetOf(objects: Record<string, string[] | undefined>): SelectedFleet {
  async function read({ targets: [target] }: FleetQuery, cluster: string): Promise<ClusterAnswer> {
    const has = objects[cluster];
    if (!has || !target) return missing(cluster, 'Offline');
    const pages = target.names.filter((name) => has.includes(name)).map((name) => table(['Name'], [name]));
    const absent = target.names
      .filter((name) => !has.includes(name))
      .map((name) => `${target.resource}/${name}`);
    const whole = await fresh(cluster, pages, { absent });
    return {
      ...whole,
      parts: whole.parts.flatMap((part) => part.pages.map((page) => ({ ...part, pages: [page] }))),
    };
  }
  async function* watch({ targets }: FleetQuery): AsyncGenerator<WatchInput> {
    const feeds = targets.flatMap(({ names }) =>
      names.map((name) => ({ key: `pods/${name}`, resource: pods })),
    );
    yield { type: 'selected', clusters: Object.keys(objects).map((name) => ({ name, id: name })), hidden: 0 };
    for (const cluster of Object.keys(objects)) {
      yield { type: 'feeds', cluster, feeds, unserved: [], failedGroups: [] };
      for (const { key } of feeds) yield { type: 'chunk', bytes: Buffer.alloc(0), cluster, feed: key };
    }
  }
  const list = async (query: FleetQuery) =>
    answerOf(...(await Promise.all(Object.keys(objects).map((cluster) => read(query, cluster)))));
  return honourPins({ list, watch } as Partial<SelectedFleet> as SelectedFleet);
}

async function found(fleet: SelectedFleet, ...operands: string[]): Promise<string[]> {
  const answer = await fleet.list(await settleNames(fleet, queryOf(...operands)));
  return [
    ...readPages(answer, ({ rows }, _, { name }) =>
      rows.map(({ object }) => `${name} ${object.metadata.name}`),
    ),
  ].flat();
}

const fleet = fleetOf({ 'eu-1': ['a', 'b'], 'us-1': ['a', 'b', 'c'] });

describe('NAME@CLUSTER', () => {
  test.each([
    [
      ['pods', 'a@eu-1', 'b@us-1'],
      ['eu-1 a', 'us-1 b'],
    ],
    [
      ['pod/a@eu-1', 'pod/b'],
      ['eu-1 a', 'eu-1 b', 'us-1 b'],
    ],
    [
      ['pods', 'a@eu-1', 'a'],
      ['eu-1 a', 'us-1 a'],
    ],
    [
      ['eu-1', 'pod/a', 'us-1', 'pod/b'],
      ['eu-1 a', 'us-1 b'],
    ],
    [['eu-1\tpod/a\nus-1\tpod/b'], ['eu-1 a', 'us-1 b']],
  ])('%j gives only what it names', async (operands, rows) => {
    expect(await found(fleet, ...operands)).toEqual(rows);
  });

  test('a context may have an @ or a slash in its name, and goes by its short name too', async () => {
    const arn = 'arn:aws:eks:eu-west-1:1:cluster/prod';
    const contexts = fleetOf({ 'admin@lab': ['a'], [arn]: ['a'] });
    expect(await found(contexts, 'pod/a@admin@lab')).toEqual(['admin@lab a']);
    expect(await found(contexts, 'roles', 'a@admin@lab')).toEqual(['admin@lab a']);
    for (const operands of [['pods', `a@${arn}`], ['pod/a@prod'], [arn, 'pod/a']])
      expect(await found(contexts, ...operands)).toEqual([`${arn} a`]);
  });

  test('an object whose own name has an @ comes first', async () => {
    const bindings = fleetOf({
      'eu-1': ['ann', 'bob', 'cy@example.com'],
      'us-1': ['ann@eu-1', 'bob', 'cy@example.com'],
    });
    expect(await found(bindings, 'rolebinding', 'ann@eu-1')).toEqual(['us-1 ann@eu-1']);
    expect(await found(bindings, 'rolebinding', 'bob@eu-1')).toEqual(['eu-1 bob']);
    expect(await found(bindings, 'rolebinding/cy@example.com@us-1')).toEqual(['us-1 cy@example.com']);
    expect(await found(bindings, 'rolebinding/cy@example.com')).toHaveLength(2);
  });

  test('a gate keeps such a name whole while a cluster that may have it is down', async () => {
    const query = { ...queryOf('role/bob@eu-1'), verify: true };
    expect(await settleNames(fleetOf({ 'eu-1': [], 'us-1': undefined }), query)).toEqual(query);
  });

  test('only the named clusters are asked, and never one outside the selection', async () => {
    const query = queryOf('pods', 'a@eu-1');
    expect(narrowSelection({ include: ['eu-*'], selector: 'env' }, query)).toEqual({
      include: ['eu-1'],
      selector: 'env',
    });
    expect(narrowSelection({}, queryOf('pods', 'a@eu-1', 'b'))).toEqual({});
    expect(() => narrowSelection({ include: ['us-*'] }, query)).toThrow('"eu-1", which is not among');
    expect(() => narrowSelection({ exclude: ['eu-1'] }, query)).toThrow('"eu-1", which is not among');
    await expect(found(fleet, 'pods', 'a@eu-9', 'b')).rejects.toThrow('"eu-9", which is not among');
  });

  test.each(['a@', '@eu-1', 'a@eu-*'])('%s is refused', (name) => {
    expect(() => queryOf('pods', name)).toThrow('write it like web-0@eu-1');
  });

  test('an object that its own cluster lacks is an error, though another has it', async () => {
    const query = queryOf('pods', 'c@eu-1', 'c@us-1', 'a@us-1');
    const { findings } = outcomeOfAnswer(await fleet.list(query), query);
    expect(findings).toMatchObject([
      { kind: 'error', message: expect.stringContaining('"c" was not found in eu-1') as string },
    ]);
  });

  test.each<[Gates, string[], string[]]>([
    [{ expect: 'some' }, ['c@eu-1', 'c@us-1'], ['false', 'proven']],
    [{ expect: 'none' }, ['c@eu-1', 'd@us-1'], ['proven', 'proven']],
    [{ minClusters: 2 }, ['a@eu-1', 'a@us-1'], ['proven']],
    [{ minClusters: 2 }, ['a@eu-1', 'b@us-1'], ['false', 'false']],
  ])('the gate %j on %j is %j', async (gates, names, kinds) => {
    const query = queryOf('pods', ...names);
    const [, ...checks] = evaluateGates(await fleet.list(query), query, { gates, hasUndecided: false });
    expect(checks.map(({ kind }) => kind)).toEqual(kinds);
  });

  test('a watch follows each name in its own cluster', async () => {
    const seen: string[] = [];
    for await (const event of fleet.watch(queryOf('pod/a@eu-1', 'pod/b@us-1'), () => ({
      clusters: [],
      resources: [],
    }))) {
      if (event.type === 'feeds') seen.push(...event.feeds.map(({ key }) => `${event.cluster} ${key}`));
      else if ('feed' in event) seen.push(`${event.cluster} ${event.feed}`);
    }
    expect(seen).toEqual(['eu-1 pods/a', 'eu-1 pods/a', 'us-1 pods/b', 'us-1 pods/b']);
  });
});
