import { readFileSync } from 'node:fs';
import { FedError } from '../../shared/base/errors.ts';
import type { Answer } from '../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { outputFormatsInWords } from '../cli/options.ts';
import type { Output } from '../cli/terminal.ts';
import type { GetFlags } from '../commands/get/command.ts';
import {
  renderGroups,
  renderJson,
  renderList,
  renderNames,
  renderTables,
  templateRenderer,
} from '../commands/get/render.ts';
import {
  customColumns,
  customColumnsOfFile,
  labelColumns,
  type ObjectColumn,
  orderBy,
  pathColumn,
} from './columns.ts';
import { jsonList, yamlList } from './list.ts';
import type { TableOptions } from './rows.ts';

type Detail = FleetQuery['detail'];

export interface Format {
  /** The least that members must send for it. */
  needs: Pick<FleetQuery, 'table' | 'detail'>;
  /** Whether a stale row is sure to show that it is stale. */
  marksStale: boolean;
  /** Set for the formats that print rows in columns. */
  table?: TableOptions;
  render(answer: Answer, query: FleetQuery): Output;
}

const details: Detail[] = ['identity', 'metadata', 'object', 'full'];

/** Reads the flags that shape the output, and refuses bad ones before any cluster is asked. */
export function chooseFormat(flags: GetFlags): Format {
  const { output = '', sortBy, groupBy, showLabels = false, allNamespaces, showKind, noHeaders } = flags;
  const [, typed = '', argument] = /^([^=]*)(?:=(.*))?$/s.exec(output) ?? [];
  const name = typed.toLowerCase();
  const order = sortBy ? orderBy(sortBy) : undefined;
  const needs = (table: boolean, ...wanted: Detail[]): Format['needs'] => {
    if (sortBy) wanted.push(detailOfPath(sortBy));
    return { table, detail: details.findLast((detail) => wanted.includes(detail)) ?? 'identity' };
  };
  const tables = (detail: Detail, own: TableOptions): Format => {
    const table = { allNamespaces, showKind, noHeaders, order, ...own };
    return {
      needs: needs(!own.isCustom, detail),
      marksStale: true,
      table,
      render: (answer) => renderTables(answer, table),
    };
  };

  if (groupBy !== undefined) {
    if (output || sortBy || showLabels || flags.labelColumns) {
      refuse('--group-by prints a table of its own; leave out -o, --sort-by, -L and --show-labels');
    }
    const column = pathColumn('VALUE', groupBy);
    const render: Format['render'] = (answer) => renderGroups(answer, groupBy, column, noHeaders);
    return { needs: needs(false, detailOfPath(groupBy)), marksStale: true, render };
  }
  if (output === '' || output.toLowerCase() === 'wide') {
    const objectColumns = labelColumns(flags.labelColumns ?? [], showLabels);
    return tables(objectColumns.length > 0 ? 'metadata' : 'identity', {
      wide: name === 'wide',
      objectColumns,
    });
  }
  if (showLabels) refuse(`--show-labels does not go with -o ${name}; leave one of them out`);

  const whole = (text = ''): Detail => (flags.showManagedFields ? 'full' : detailOfObject(text));
  const custom = (text: string, objectColumns: ObjectColumn[]): Format =>
    tables(whole(text), { isCustom: true, objectColumns });
  const template = (text: string): Format => {
    if (text.trim() === '') refuse('the JSONPath template is empty; write it like {.items[*].metadata.name}');
    return { needs: needs(false, whole(text)), marksStale: false, render: templateRenderer(text, order) };
  };
  switch (argument === undefined ? name : `${name}=`) {
    case 'json':
    case 'yaml': {
      const syntax = name === 'json' ? jsonList : yamlList;
      return {
        needs: needs(false, whole()),
        marksStale: true,
        render: (answer) =>
          name === 'json' && !order ? renderJson(answer) : renderList(answer, syntax, order),
      };
    }
    case 'name':
      return { needs: needs(false), marksStale: false, render: (answer) => renderNames(answer, order) };
    case 'custom-columns=':
      return custom(output, customColumns(argument ?? ''));
    case 'custom-columns-file=': {
      const text = readFormatFile(argument ?? '');
      return custom(text, customColumnsOfFile(text, argument ?? ''));
    }
    case 'jsonpath=':
      return template(argument ?? '');
    case 'jsonpath-file=':
      return template(readFormatFile(argument ?? ''));
    default:
      return refuse(`--output is one of ${outputFormatsInWords}, not "${output}"`);
  }
}

/** The usual paths stay within the metadata, which is a fraction of an object. */
function detailOfPath(path: string): Detail {
  return /^\{?\.?metadata\.(name|namespace|labels|creationTimestamp)\b[^$]*$/.test(path)
    ? 'metadata'
    : detailOfObject(path);
}

function detailOfObject(paths: string): Detail {
  return paths.includes('managedFields') ? 'full' : 'object';
}

function refuse(why: string): never {
  throw new FedError('Usage', why);
}

/** The file of `-o custom-columns-file` or `-o jsonpath-file`, with Unix line ends. */
export function readFormatFile(file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).replaceAll(/\r\n?/g, '\n');
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('Usage', `cannot read ${file}: ${message}; give the path of a UTF-8 text file`, {
      cause,
    });
  }
}
