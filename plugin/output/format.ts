import { readFileSync } from 'node:fs';
import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { outputFormatsInWords, type rowOptions, type Values } from '../cli/command.ts';
import { refuse } from '../cli/input.ts';
import { ClusterColumns } from './cluster-columns.ts';
import { customColumns, customColumnsOfFile, labelColumns, type Order, orderBy } from './columns.ts';
import { compileTemplate } from './jsonpath/compile.ts';
import type { TableOptions } from './rows.ts';

type Detail = FleetQuery['detail'];

export type Format = {
  /** The least that members must send for this format. */
  needs: Pick<FleetQuery, 'table' | 'detail'>;
  order?: Order;
} & (
  | { type: 'table'; table: TableOptions }
  | { type: 'json' | 'yaml' | 'name' }
  | { type: 'jsonpath'; source: string; template: (value: unknown) => string }
);

/** From the least to the most. */
const details: Detail[] = ['identity', 'metadata', 'object', 'full'];

/** Reads `-o` and the flags that go with it, and refuses bad ones before any cluster is asked. */
export function parseFormat(
  flags: Partial<Values<typeof rowOptions>> & { sortBy?: string },
  isTerminal = process.stdout.isTTY,
): Format {
  const { output = '', sortBy, showLabels = false, allNamespaces, showKind, noHeaders } = flags;
  const [, typed = '', equals = '', argument = ''] = /^([^=]*)(=?)(.*)$/s.exec(output) ?? [];
  const name = typed.toLowerCase();
  const clusterColumns = new ClusterColumns(flags);
  const order = sortBy ? orderBy(sortBy) : undefined;
  const needs = (table: boolean, ...wanted: Detail[]): Format['needs'] => {
    if (sortBy) wanted.push(detailOfPath(sortBy));
    return { table, detail: details.findLast((detail) => wanted.includes(detail)) ?? 'identity' };
  };
  const tables = (detail: Detail, own: TableOptions): Format => ({
    type: 'table',
    needs: needs(!own.isCustom, detail),
    table: { allNamespaces, showKind, noHeaders, order, clusterColumns, ...own },
  });

  if (output === '' || output.toLowerCase() === 'wide') {
    const objectColumns = labelColumns(flags.labelColumns ?? [], showLabels);
    const detail = objectColumns.length > 0 ? 'metadata' : 'identity';
    return tables(detail, { wide: name === 'wide', objectColumns });
  }
  if (showLabels) refuse(`--show-labels does not go with -o ${name}; leave one of them out`);

  const whole = (text = ''): Detail => (flags.showManagedFields ? 'full' : detailOfObject(text));
  const jsonpath = (source: string): Format => {
    if (source.trim() === '')
      refuse('the JSONPath template is empty; write it like {.items[*].metadata.name}');
    const exact = compileTemplate(source);
    // A pipe gets the exact bytes, because scripts take whole files out of ConfigMaps this way.
    const template = isTerminal
      ? (value: unknown) => exact(value).replaceAll(/[^\n\t]+/g, escapeText)
      : exact;
    return { type: 'jsonpath', needs: needs(false, whole(source)), order, source, template };
  };
  const form = name + equals;
  switch (form) {
    case 'json':
    case 'yaml':
      return { type: form, needs: needs(false, whole()), order };
    case 'name':
      return { type: form, needs: needs(false), order };
    case 'custom-columns=':
      return tables(whole(output), { isCustom: true, objectColumns: customColumns(argument) });
    case 'custom-columns-file=': {
      const text = readFormatFile(argument);
      return tables(whole(text), { isCustom: true, objectColumns: customColumnsOfFile(text, argument) });
    }
    case 'jsonpath=':
      return jsonpath(argument);
    case 'jsonpath-file=':
      return jsonpath(readFormatFile(argument));
    default:
      return refuse(`--output is one of ${outputFormatsInWords}, not "${output}"`);
  }
}

/** How much of each object a path needs. Common paths need only the metadata, which is much smaller. */
export function detailOfPath(path: string): Detail {
  return /^\{?\.?metadata\.(name|namespace|labels|creationTimestamp)\b[^$]*$/.test(path)
    ? 'metadata'
    : detailOfObject(path);
}

function detailOfObject(paths: string): Detail {
  return paths.includes('managedFields') ? 'full' : 'object';
}

function readFormatFile(file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).replaceAll(/\r\n?/g, '\n');
  } catch (error) {
    refuse(`cannot read ${file}: ${FedError.from(error).message}; give the path of a UTF-8 text file`);
  }
}
