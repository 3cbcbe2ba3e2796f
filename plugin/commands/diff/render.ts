import { escapeText, unicodeEscape } from '../../../shared/base/escape-text.ts';
import { tryParseJson } from '../../../shared/base/json.ts';
import { formatMoment } from '../../../shared/base/moment.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import { isExact } from '../../../shared/fleet/coverage.ts';
import { fingerprintOf } from '../../../shared/kube/compare-fields.ts';
import { isRecord } from '../../../shared/kube/live-object.ts';
import type { FieldValue } from '../../../shared/placement/compare-copies.ts';
import { paint, type Screen, screenOf, type Tone } from '../../cli/screen.ts';
import { coverageOf } from '../../client/answer.ts';
import { shortNames } from '../../client/fleet/selected-fleet.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { momentOf, staleAges } from '../../output/coverage.ts';
import { diffLines, diffTones } from '../../output/line-diff.ts';
import { indentJson } from '../../output/list.ts';
import { alignTable } from '../../output/table.ts';
import { listClusters } from '../../output/text.ts';
import { mapping, sequence } from '../../output/yaml.ts';
import type { Comparison, Field, Group } from './comparison.ts';
import type { Evolution } from './since.ts';

const namesIn = (group: Group): string[] => group.map(({ name }) => name);

const listed = (group: Group): object => ({
  clusters: namesIn(group),
  stale: namesIn(group.filter((cluster) => !isExact(cluster))),
});

export function renderJson({ groups, absent, fields, result }: Comparison, answer: Answer): string {
  const body = {
    result,
    groups: groups.map(listed),
    absent: listed(absent),
    fields: fields.map(({ path, isOrder, values }) => ({
      path,
      order: isOrder,
      values: values.map(({ shown, groups: holders }) => ({ ...shown, ...listed(holders.flat()) })),
    })),
    coverage: coverageOf(answer),
  };
  return `${indentJson(body, 0)}\n`;
}

export function renderEvolutionJson({ result, sinceMs, groups, clusters, hidden }: Evolution): string {
  const body = {
    result,
    since: new Date(sinceMs).toISOString(),
    changes: groups.map(({ type, fields, clusters: group }) => ({
      type,
      ...listed(group),
      fields: fields.map(({ isOrder, ...field }) => ({ ...field, order: isOrder })),
    })),
    coverage: { complete: clusters.every(({ state }) => state === 'fresh'), hidden, clusters },
  };
  return `${indentJson(body, 0)}\n`;
}

/** A table of the groups, and then each field that differs with the value of each group. */
export async function* renderText(
  { groups, absent, fields }: Comparison,
  answer: Answer,
  clusterColumns: ClusterColumns,
  screen: Screen = screenOf(),
): AsyncGenerator<string> {
  if (groups.length === 0) return;
  const letters = new Map(groups.map((group, index) => [group, letterOf(index)]));
  const rows = [...letters, [absent, '<absent>'] as const].map(([group, letter]) => ({
    group,
    cells: [letter],
  }));
  yield* renderGroups(['GROUP'], rows, coverageOf(answer).clusters, clusterColumns, screen);

  const holdersOf = (holders: Group[]): string =>
    holders.map((group) => letters.get(group)).join() + (holders.flat().some(isExact) ? '' : ' (stale)');
  for (const field of fields) {
    const entries = field.values.map(({ shown, groups: holders }) => ({
      shown,
      holders: holdersOf(holders),
    }));
    yield renderField('', field, entries, screen);
  }
}

/** A table of what happened in which clusters, and then each group's fields as they were and are. */
export async function* renderEvolution(
  { sinceMs, groups, clusters }: Evolution,
  clusterColumns: ClusterColumns,
  screen: Screen = screenOf(),
): AsyncGenerator<string> {
  if (groups.length === 0) return;
  const rows = groups.map(({ clusters: group, type }, index) => ({ group, cells: [letterOf(index), type] }));
  yield* renderGroups(['GROUP', 'CHANGE'], rows, clusters, clusterColumns, screen);
  for (const [index, group] of groups.entries()) {
    // Stale copies are of other times than the two in question.
    const [prefix, then, later] = group.clusters.some(isExact)
      ? [`${letterOf(index)}: `, formatMoment(sinceMs), momentOf(clusters) ?? 'now']
      : [`${letterOf(index)} (stale): `, 'earlier', 'later'];
    for (const field of group.fields) {
      const entries = [
        { shown: field.before, holders: then },
        { shown: field.after, holders: later },
      ];
      yield renderField(prefix, field, entries, screen);
    }
  }
}

/** Each row's `cells` go under `headers`. The missing clusters get a last row. */
function renderGroups(
  headers: string[],
  groups: { group: Group; cells: string[] }[],
  clusters: Group,
  clusterColumns: ClusterColumns,
  screen: Screen,
): AsyncIterable<string> {
  const [ages, labels] = [staleAges(clusters), shortNames(namesIn(clusters))];
  const moment = momentOf(clusters);
  const unknown = {
    group: clusters.filter(({ state }) => state === 'missing'),
    cells: headers.map(() => '<unknown>'),
  };
  // A stale cluster has a row of its own, so that the fresh ones of its group are not marked with it.
  const rows = [...groups, unknown].flatMap(({ group, cells }) => {
    const names = namesIn(group);
    const parts = [
      names.filter((name) => !ages.has(name)),
      ...names.filter((name) => ages.has(name)).map((name) => [name]),
    ];
    return parts
      .filter((part) => part.length > 0)
      .map((part) => [
        ...cells,
        ...clusterColumns.cellsOf(part),
        escapeText(
          listClusters(
            part.map((name) => labels.get(name) ?? name),
            screen,
          ),
        ),
        ...(moment ? [moment] : []),
        ages.get(part[0] ?? '') ?? '',
      ]);
  });
  const marks = [...(moment ? ['AS-OF'] : []), ages.size > 0 ? 'STALE' : ''];
  const table = [[...headers, ...clusterColumns.headers, 'CLUSTERS', ...marks], ...rows];
  return alignTable(table, { wrap: 'CLUSTERS', screen });
}

/** One value of a field, and what to call those that have it. */
interface Entry {
  shown: FieldValue;
  holders: string;
}

function renderField(prefix: string, field: Omit<Field, 'values'>, entries: Entry[], screen: Screen): string {
  const title = prefix + escapeText(field.path) + (field.isOrder ? ' (order)' : '');
  const lines = linesOf(entries).map(([line, tone]) => `  ${paint(escapeText(line), tone, screen)}\n`);
  return `\n${paint(title, 'heading', screen)}\n${lines.join('')}`;
}

/** A to Z, and then AA, as a spreadsheet names its columns. */
const letterOf = (index: number): string =>
  (index < 26 ? '' : letterOf(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));

type Line = [text: string, tone?: Tone];

/** A map or a list of maps that is longer than this is easier to read as YAML. */
const maxInlineLength = 70;

function linesOf(entries: Entry[]): Line[] {
  const width = Math.max(...entries.map(({ holders }) => holders.length)) + 3;
  const inline = ({ shown, holders }: Entry): Line => [holders.padEnd(width) + formatValue(shown)];
  const set = entries.flatMap(({ shown, holders }) =>
    'value' in shown ? { value: shown.value, holders } : [],
  );
  const [base, ...others] = set;
  if (!base || !isLong(set.map(({ value }) => value))) return entries.map(inline);

  const diffs = others.flatMap(({ value, holders }): Line[] => [
    [`--- ${base.holders}`],
    [`+++ ${holders}`],
    ...diffLines(textOf(base.value), textOf(value)).map((line): Line => [line, diffTones[line.charAt(0)]]),
  ]);
  const whole = (): Line[] =>
    textOf(base.value)
      .replace(/\n$/, '')
      .split('\n')
      .map((line, index) => [(index === 0 ? base.holders : '').padEnd(width) + line]);
  return entries.flatMap((entry) => {
    if (!('value' in entry.shown)) return [inline(entry)];
    if (entry !== entries.find(({ shown }) => 'value' in shown)) return [];
    return others.length > 0 ? diffs : whole();
  });
}

function isLong(values: unknown[]): boolean {
  if (values.every((value) => typeof value === 'string')) return values.some((text) => text.includes('\n'));
  return (
    values.every((value) => value instanceof Object) &&
    values.some((value) => fingerprintOf(value).length > maxInlineLength)
  );
}

function textOf(value: unknown): string {
  if (Array.isArray(value)) return sequence(value, '');
  return isRecord(value) ? mapping(value, '') : String(value);
}

/** Text is quoted wherever it could pass for another value, such as `"3"`, `"<unset>"` or one with a space at its end. */
function formatValue(shown: FieldValue): string {
  if ('placeholder' in shown) return `<${shown.placeholder}>`;
  const { value } = shown;
  if (typeof value === 'string' && /^[\w/][!-~]*$/.test(value) && tryParseJson(value) === undefined)
    return value;
  return fingerprintOf(value).replaceAll(/(?! )[\p{Zs}\u00ad\u200b-\u200f\u2060\ufeff]/gu, unicodeEscape);
}
