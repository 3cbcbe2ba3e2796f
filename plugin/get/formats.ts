import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { jsonList } from '../print/json-list.ts';
import { yamlList } from '../print/yaml-list.ts';
import type { GetFlags } from './command.ts';
import { renderList } from './render-list.ts';
import { renderTables } from './render-tables.ts';

export interface Format {
  /** The least that members must send for it. */
  needs: Pick<FleetQuery, 'table' | 'detail'>;
  render(answer: Answer, query: FleetQuery): Iterable<string> | AsyncIterable<string>;
}

function tables(wide: boolean): Format {
  return {
    needs: { table: true, detail: 'identity' },
    render: (answer, { namespace }) => renderTables(answer, { wide, allNamespaces: namespace === undefined }),
  };
}

const objects = { table: false, detail: 'object' } as const;

export const formats: Record<NonNullable<GetFlags['output']> | 'table', Format> = {
  table: tables(false),
  wide: tables(true),
  json: { needs: objects, render: (answer) => renderList(answer, jsonList) },
  yaml: { needs: objects, render: (answer) => renderList(answer, yamlList) },
};
