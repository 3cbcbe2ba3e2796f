import stringWidth from 'string-width';
import { shortNames } from '../../client/fleet/clusters.ts';
import { kindOf, layOutTable, type Source, type TableOptions, toTextRows } from '../../output/rows.ts';
import { ColumnWidths, formatCell, isPlainAscii } from '../../output/table.ts';
import type { Rows } from './cluster-view.ts';

export interface WatchTableOptions extends TableOptions {
  withEvents?: boolean;
}

interface Kind {
  /** One for each set of columns that a member has printed. */
  layouts: Map<string, Source>;
  headers: string;
  widths: ColumnWidths;
}

/** Prints rows as they come. Columns only ever widen, and a header comes again when the columns are others. */
export class WatchTable {
  readonly #options: WatchTableOptions;
  readonly #kinds = new Map<string, Kind>();
  #last: Kind | undefined;
  #labels = new Map<string, string>();

  constructor(options: WatchTableOptions) {
    this.#options = options;
  }

  /** Leaves room for these names, whichever answers first. */
  expect(clusters: string[]): void {
    this.#labels = shortNames(clusters);
  }

  render({ cluster, resource, page }: Rows, time: string | undefined): string {
    const { withEvents, noHeaders, isCustom, showKind } = this.#options;
    const origin = { name: cluster, state: 'fresh', label: this.#labels.get(cluster) ?? cluster } as const;
    const title = isCustom ? '' : kindOf(resource);
    const known = this.#kinds.get(title);
    const isOneOfMany = this.#kinds.size > (known ? 1 : 0);
    const rows = toTextRows(page, resource, origin, {
      ...this.#options,
      showKind: showKind === true || isOneOfMany,
    });
    if (!rows[0]) return '';
    const { source } = rows[0];
    const layouts = (known?.layouts ?? new Map<string, Source>()).set(JSON.stringify(source.columns), source);
    const layout = layOutTable([...layouts.values()], this.#options, false);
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
      kind = { layouts, headers: headers.join(), widths: new ColumnWidths(widthOf) };
      this.#kinds.set(title, kind);
      for (const label of this.#labels.values())
        kind.widths.fit([...lead('', 'MODIFIED'), formatCell(label)]);
    }
    const needsHeaders = kind !== this.#last && !noHeaders;
    const gap = needsHeaders && this.#last ? '\n' : '';
    if (needsHeaders) lines.unshift(headers);
    this.#last = kind;
    const { widths } = kind;
    for (const line of lines) widths.fit(line);
    return gap + lines.map((line) => widths.align(line)).join('');
  }
}

function widthOf(text: string): number {
  return isPlainAscii(text) ? text.length : stringWidth(text);
}
