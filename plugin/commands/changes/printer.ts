/** The timeline as a table and as JSON. There may be a million rows, so what rows share is worked out once. */
import { escapeText } from '../../../shared/base/escape-text.ts';
import { stringifyJson } from '../../../shared/base/json.ts';
import { formatPath } from '../../../shared/kube/compare-fields.ts';
import type { Period } from '../../../shared/member/changes.ts';
import { type Screen, screenOf } from '../../cli/screen.ts';
import { jsonPieces } from '../../output/list.ts';
import { inChunks, listSome } from '../../output/text.ts';
import { describeFields } from './fields.ts';
import type { SeenCluster } from './seen.ts';
import type { Happening, TimelineRow } from './timeline.ts';

/** More names than this would push the details out of a terminal. */
const maxNamesOnTerminal = 2;
const dayMs = 86_400_000;

function memoize<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>();
  return (key) => {
    let value = known.get(key);
    if (value === undefined) known.set(key, (value = compute(key)));
    return value;
  };
}

const secondText = memoize((second: number) =>
  new Date(second * 1000).toISOString().slice(0, -'.000Z'.length),
);
const toIsoTime = (ms: number): string =>
  `${secondText(Math.floor(ms / 1000))}.${`${1000 + Math.floor(ms % 1000)}`.slice(1)}Z`;

/** Returns inert cells, the headers first. `nowMs` is the hub's time. */
export function tabulateChanges(
  rows: TimelineRow[],
  { nowMs, hasNamespace, screen = screenOf() }: { nowMs: number; hasNamespace: boolean; screen?: Screen },
): string[][] {
  const today = Math.floor(nowMs / dayMs);
  const isToday = rows.every(({ fromMs }) => Math.floor(fromMs / dayMs) === today);
  const time = memoize(
    (second: number) => `${secondText(second).slice(isToday ? '2000-01-01T'.length : 0)}Z`,
  );
  const cellsOf = memoize((what: Happening) => describe(what).map(escapeText));
  const table = [
    ['TIME', 'CLUSTERS', ...(hasNamespace ? ['NAMESPACE'] : []), 'OBJECT', 'CHANGE', 'MANAGER', 'DETAILS'],
  ];
  for (const { fromMs, toMs, occurrences } of rows) {
    const [{ what, namespace, name }] = occurrences;
    const isBetween = occurrences.some((one) => one.isBetween);
    const start = time(Math.floor(fromMs / 1000));
    const end = time(Math.floor(toMs / 1000));
    const span = start === end ? start : `${start} to ${end}`;
    const when = isBetween ? `between ${start} and ${end}` : span;
    const names = occurrences.map(({ cluster }) => cluster).sort();
    const clusters = screen.width < Infinity ? listSome(names, maxNamesOnTerminal) : names.join(',');
    const [kind = '', change = '', manager = '', details = ''] = cellsOf(what);
    const object = name === undefined ? kind : `${kind}/${escapeText(name)}`;
    table.push(
      hasNamespace
        ? [when, clusters, escapeText(namespace || '<none>'), object, change, manager, details]
        : [when, clusters, object, change, manager, details],
    );
  }
  return table;
}

function describe(what: Happening): [kind: string, change: string, manager: string, details: string] {
  if (what.kind === 'change') {
    const { resource, summary } = what;
    return [
      resource.kind.toLowerCase(),
      summary.type,
      summary.manager ?? '<unknown>',
      describeFields(summary),
    ];
  }
  const { reason, message } = what;
  if (what.kind === 'state') return ['cluster', what.state, '<none>', message || reason];
  const kinds = what.isOfEveryKind ? '' : ` (${what.resources.join(', ')})`;
  return ['cluster', 'unseen', '<none>', `${reason}${kinds}: ${message}`];
}

/** A v1 List with one item on each line, which is a third of the bytes of an indented one. */
export function changesAsJson(
  rows: TimelineRow[],
  { clusters, ...overall }: Period & { complete: boolean; hidden: number; clusters: SeenCluster[] },
): Iterable<string> {
  const membersOf = (object: object): string => stringifyJson(object).slice(1, -1);
  const shared = memoize((what: Happening) => escapeText(membersOf(toJson(what))));
  function* items(): Generator<string> {
    for (const { fromMs, toMs, occurrences } of rows) {
      const [{ what, namespace, name }] = occurrences;
      const isBetween = occurrences.some((one) => one.isBetween);
      const each = occurrences.map(
        (one) => `{"name":${JSON.stringify(one.cluster)},${timesOf(one.fromMs, one.toMs)}}`,
      );
      const object =
        name === undefined
          ? ''
          : `${escapeText(membersOf({ namespace: namespace || undefined, name, between: isBetween }))},`;
      yield `\n        {${timesOf(fromMs, toMs)},${object}${shared(what)},"clusters":[${each.join()}]}`;
    }
  }
  const withTimes = <T extends Period>({ fromMs, toMs, ...rest }: T): object => ({
    start: toIsoTime(fromMs),
    end: toIsoTime(toMs),
    ...rest,
  });
  const coverage = {
    ...withTimes(overall),
    clusters: clusters.map((cluster) => ({ ...cluster, gaps: cluster.gaps.map(withTimes) })),
  };
  return inChunks(jsonPieces(items(), () => ({ coverage })));
}

const timesOf = (fromMs: number, toMs: number): string =>
  `"start":"${toIsoTime(fromMs)}","end":"${toIsoTime(toMs)}"`;

function toJson(what: Happening): object {
  if (what.kind === 'gap')
    return { type: 'gap', reason: what.reason, message: what.message, resources: what.resources };
  if (what.kind === 'state')
    return { type: 'state', state: what.state, reason: what.reason, message: what.message };
  const { type, fields, more, isStatus, manager } = what.summary;
  return {
    type,
    resource: what.resourceName,
    manager,
    statusOnly: isStatus,
    fields: fields?.map(({ path, from, to, isCut, isOrder }) => ({
      path: formatPath(path),
      from,
      to,
      cut: isCut,
      order: isOrder,
    })),
    moreFields: more,
  };
}
