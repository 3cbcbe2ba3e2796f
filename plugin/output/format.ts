import { existsSync, readFileSync } from 'node:fs';
import { FedError } from '../../shared/base/errors.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { outputFormatsInWords, type rowOptions, type Values } from '../cli/command.ts';
import { refuse } from '../cli/input.ts';
import { ClusterColumns } from './cluster-columns.ts';
import { customColumns, customColumnsOfFile, labelColumns, type Order, orderBy } from './columns.ts';
import type { TableOptions } from './rows.ts';
import { type Dialect, parseTemplate, type Template } from './templates.ts';

type Detail = FleetQuery['detail'];

export type Format = {
  /** The least that members must send for this format. */
  needs: Pick<FleetQuery, 'table' | 'detail'>;
  order?: Order;
} & (
  | { type: 'table'; table: TableOptions }
  | { type: 'json' | 'yaml' | 'name' }
  | { type: 'template'; template: Template }
);

/** From the least to the most. */
const details: Detail[] = ['identity', 'metadata', 'object', 'full'];

/** Reads `-o` and the flags that go with it, and refuses bad ones before any cluster is asked. */
export function parseFormat(
  flags: Partial<Values<typeof rowOptions>> & { sortBy?: string },
  isTerminal = process.stdout.isTTY,
): Format {
  const output = withTemplateFlag(flags);
  const { sortBy, showLabels = false, allNamespaces, showKind, noHeaders } = flags;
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
  const allowsMissing = flags.allowMissingTemplateKeys ?? true;
  const templated = (dialect: Dialect, source: string): Format => {
    const template = parseTemplate(dialect, source, { allowsMissing, isTerminal });
    return { type: 'template', needs: needs(false, whole(source)), order, template };
  };
  const form = name + equals;
  switch (form) {
    case 'json':
    case 'yaml':
      return { type: form, needs: needs(false, whole()), order };
    case 'name':
      return { type: form, needs: needs(false), order };
    case 'custom-columns=': {
      const objectColumns = customColumns(argument);
      // Scripts write `:.metadata.name` to get nothing but the values.
      const isBare = !flags.clusterLabelColumns && objectColumns.every(({ header }) => header === '');
      return tables(whole(output), { isCustom: true, isBare, objectColumns });
    }
    case 'custom-columns-file=': {
      const text = readFormatFile(argument);
      return tables(whole(text), { isCustom: true, objectColumns: customColumnsOfFile(text, argument) });
    }
    case 'jsonpath=':
      return templated('jsonpath', argument);
    case 'jsonpath-file=':
      return templated('jsonpath', readFormatFile(argument));
    case 'jsonpath-as-json=':
      return templated('jsonpath-as-json', argument);
    case 'go-template=':
    case 'template=':
      if (!argument.includes('{{') && /\w/.test(argument) && existsSync(argument))
        refuse(`"${argument}" is a file, and no Go template; to run the one in it, use -o go-template-file`);
      return templated('go-template', argument);
    case 'go-template-file=':
    case 'templatefile=':
      return templated('go-template', readFormatFile(argument));
    default:
      return refuse(`--output is one of ${outputFormatsInWords}, not "${output}"`);
  }
}

/** `--template` gives the argument of `-o`, and alone it means a Go template. */
function withTemplateFlag({ output = '', template }: { output?: string; template?: string }): string {
  if (template === undefined) return output;
  if (/^(|jsonpath[-a-z]*|(go-)?template(-?file)?)$/i.test(output))
    return `${output || 'go-template'}=${template}`;
  refuse(`--template does not go with -o ${output.replace(/=.*/s, '=…')}; leave one of them out`);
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
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
    if (text.includes('\0')) throw new FedError('Usage', 'it has a NUL character');
    return text.replaceAll(/\r\n?/g, '\n');
  } catch (error) {
    refuse(`cannot read ${file}: ${FedError.from(error).message}; give the path of a UTF-8 text file`);
  }
}
