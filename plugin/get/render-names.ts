import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { formatCell } from '../print/format-cell.ts';
import { inChunks } from '../print/in-chunks.ts';
import { kindOf } from './kind-of.ts';
import type { Order } from './order.ts';
import { readItems } from './read-items.ts';

/** The cluster, a tab, and kubectl's `kind/name`. Not a slash between them, as a context's name may hold one. */
export function renderNames(answer: Answer, order?: Order): Iterable<string> {
  return inChunks(
    readItems(
      answer,
      order,
      ({ metadata }, resource, cluster) =>
        `${formatCell(cluster)}\t${formatCell(`${kindOf(resource)}/${metadata.name}`)}\n`,
    ),
  );
}
