import stringWidth from 'string-width';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { asItem } from '../../../shared/fleet/rows.ts';
import { flagName } from '../../cli/command.ts';
import { refuse } from '../../cli/input.ts';
import { shortNames } from '../../client/fleet/selected-fleet.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { parseFormat } from '../../output/format.ts';
import { formatRecord } from '../../output/list.ts';
import {
  kindOf,
  layOutTable,
  lookOf,
  type Source,
  type TableOptions,
  toTextRows,
} from '../../output/rows.ts';
import { ColumnWidths, formatCell, isPlainAscii } from '../../output/table.ts';
import { endLine } from '../../output/templates.ts';
import type { Rows, StatusChange } from '../../client/fleet/cluster-view.ts';
import type { WatchFlags } from './command.ts';

interface Printer {
  /** They must be loaded before rows are printed. */
  clusterColumns?: ClusterColumns;
  /** Leaves room in the first column for all these names, whichever cluster answers first. */
  expect?(clusters: string[]): void;
  /** Refuses a bad template now, and not when the first change comes. */
  check?(): Promise<unknown>;
  rows(rows: Rows, time: string | undefined): string | Promise<Buffer>;
  /** It exists for the formats in which a cluster's state is data. */
  status?(change: StatusChange, time: string | undefined): string;
}

/** `get -w` passes these on. They need a whole answer, or last-known rows. */
const listFlags = [
  'sortBy',
  'where',
  'groupBy',
  'expect',
  'minClusters',
  'cached',
  'at',
  'maxStale',
  'subresource',
] as const;

export function choosePrinter(
  flags: WatchFlags & Partial<Record<(typeof listFlags)[number], unknown>> & { sortBy?: string },
  hasManyKinds: boolean,
): Printer & { needs: Pick<FleetQuery, 'table' | 'detail'> } {
  const misfit = listFlags.find((key) => flags[key] !== undefined && flags[key] !== false);
  if (misfit) refuse(`--${flagName(misfit)} does not go with a watch; leave one of them out`);
  const format = parseFormat(flags);
  // Lists are compared by UID and version.
  const detail = format.needs.detail === 'identity' ? 'metadata' : format.needs.detail;
  const needs = { ...format.needs, detail };
  const withEvents = flags.outputWatchEvents;
  if (format.type === 'table') {
    const showKind = flags.showKind === true || hasManyKinds;
    const { clusterColumns } = format.table;
    return { needs, clusterColumns, ...tablePrinter({ ...format.table, showKind, withEvents }) };
  }
  if (format.type === 'name') {
    const rows: Printer['rows'] = ({ cluster, resource, page }, time) => {
      const lines = page.rows.map(({ change, object }) => {
        const fields = [time, withEvents && change, cluster, `${kindOf(resource)}/${object.metadata.name}`];
        return `${fields.filter(Boolean).map(formatCell).join('\t')}\n`;
      });
      return lines.join('');
    };
    return { needs, rows };
  }
  if (format.type !== 'template') {
    const write = (event: object): string => formatRecord(format.type, event);
    return {
      needs,
      rows: (rows, time) => eventsOf(rows, time).map(write).join(''),
      status: ({ cluster, status }, time) => write({ type: 'CLUSTER', cluster, ...status, time }),
    };
  }
  const { template } = format;
  const rows: Printer['rows'] = async (changes, time) => {
    const values = eventsOf(changes, time).map((event) => (withEvents ? event : event.object));
    const lead = Buffer.from(time ? `${time}\t` : '');
    return Buffer.concat((await template.render(values)).flatMap((output) => [lead, endLine(output)]));
  };
  return { needs, rows, check: () => template.render([]) };
}

function eventsOf({ cluster, page }: Rows, time: string | undefined): { object: object }[] {
  const origin = { name: cluster, state: 'fresh' } as const;
  return page.rows.map(({ change, object }) => ({
    type: change,
    cluster,
    object: asItem(object, origin),
    time,
  }));
}

interface Kind {
  /** There is one for each set of columns that a member has printed. */
  layouts: Map<string, Source>;
  headers: string;
  widths: ColumnWidths;
}

/** Prints rows as they come. Columns only ever widen, and a header comes again when the columns change. */
function tablePrinter(options: TableOptions & { withEvents?: boolean }): Printer {
  const { withEvents, noHeaders, isCustom } = options;
  const kinds = new Map<string, Kind>();
  let last: Kind | undefined;
  let labels = new Map<string, string>();

  function render({ cluster, resource, page }: Rows, time: string | undefined): string {
    const origin = { name: cluster, state: 'fresh', label: labels.get(cluster) ?? cluster } as const;
    const title = isCustom ? '' : kindOf(resource);
    const known = kinds.get(title);
    const showKind = options.showKind === true || kinds.size > (known ? 1 : 0);
    const rows = toTextRows(page, resource, origin, { ...options, showKind });
    if (!rows[0]) return '';
    const { source } = rows[0];
    const layouts = (known?.layouts ?? new Map<string, Source>()).set(JSON.stringify(source.columns), source);
    const layout = layOutTable([...layouts.values()], options);
    const lead = (when: string, event: string): string[] => [
      ...(time ? [when] : []),
      ...(withEvents ? [event] : []),
    ];
    const headers = [...lead('TIME', 'EVENT'), ...layout.headers];
    const lines = rows.map((row, index) => [
      ...lead(time ?? '', page.rows[index]?.change ?? ''),
      ...layout.cellsOf(row),
    ]);

    let kind = known;
    if (kind?.headers !== headers.join()) {
      const tones = { EVENT: (event: string) => (event === 'DELETED' ? ('bad' as const) : undefined) };
      const widths = new ColumnWidths(widthOf, headers, { ...lookOf(options), tones });
      kind = { layouts, headers: headers.join(), widths };
      kinds.set(title, kind);
      for (const label of options.isBare ? [] : labels.values())
        kind.widths.fit([...lead('', 'MODIFIED'), formatCell(label)]);
    }
    const needsHeaders = kind !== last && !noHeaders;
    const gap = needsHeaders && last ? '\n' : '';
    if (needsHeaders) lines.unshift(headers);
    last = kind;
    const { widths } = kind;
    for (const line of lines) widths.fit(line);
    return gap + lines.map((line) => widths.align(line)).join('');
  }

  return { rows: render, expect: (clusters) => void (labels = shortNames(clusters)) };
}

function widthOf(text: string): number {
  return isPlainAscii(text) ? text.length : stringWidth(text);
}
