/** What `join --contexts` prints: a row as each context ends, so that an interrupted run has told what it did. */
import { type ClusterState, type Outcome, print } from '../../cli/results.ts';
import { printList } from '../../output/list.ts';
import { ColumnWidths, formatCell } from '../../output/table.ts';
import { countOf } from '../../output/text.ts';
import { nameFromContext } from './join-names.ts';

export interface JoinResult {
  context: string;
  /** Its name in the fleet, once that is known. */
  cluster?: string;
  /** After `Failed`, its agent is as it was. After `Unfinished`, something may have been written. */
  result: 'Joined' | 'Updated' | 'WouldJoin' | 'WouldUpdate' | 'Alias' | 'Failed' | 'Unfinished';
  agentVersion?: string;
  /** For an `Alias`: the context that stands for its cluster. */
  aliasOf?: string;
  reason?: string;
  message?: string;
}

/** Prints the header, and returns the function that prints a row. */
export async function startTable(contexts: string[]): Promise<(result: JoinResult) => Promise<unknown>> {
  const headers = ['CONTEXT', 'CLUSTER', 'RESULT', 'AGENT', 'MESSAGE'];
  const widths = new ColumnWidths((await import('string-width')).default, headers);
  function printRow(cells: string[]): Promise<unknown> {
    const row = cells.map(formatCell);
    widths.fit(row);
    return print(widths.align(row));
  }
  for (const context of contexts)
    widths.fit([formatCell(context), nameFromContext(context) ?? '', 'WouldUpdate', '<none>']);
  await printRow(headers);
  return ({ context, cluster = '<none>', result, agentVersion = '<none>', aliasOf, reason, message }) => {
    const why = reason ? `${reason}: ${message}` : aliasOf && `the same cluster as ${aliasOf}`;
    return printRow([context, cluster, result, agentVersion, why ?? '']);
  };
}

export async function concludeJoins(
  results: JoinResult[],
  { output, dryRun }: { output?: 'json' | 'yaml'; dryRun?: boolean },
): Promise<Outcome> {
  const items = results.toSorted((a, b) => (a.context < b.context ? -1 : 1));
  const clusters = items
    .filter(({ aliasOf }) => !aliasOf)
    .map(({ context, reason, message }): ClusterState => {
      const aliases = items.filter(({ aliasOf }) => aliasOf === context).map((alias) => alias.context);
      const state = reason ? 'missing' : 'fresh';
      return { name: context, state, reason, message, ...(aliases.length > 0 && { aliases }) };
    });
  const done = clusters.filter(({ state }) => state === 'fresh').length;
  const complete = done === clusters.length;
  if (output) await printList(output, items, { coverage: { complete, hidden: 0, clusters } });
  const share = `${done} of ${countOf(clusters.length, 'cluster')} ${dryRun ? 'passed the checks' : 'done'}`;
  const summary = `${share}; fix the causes above, and repeat this`;
  return {
    coverage: { clusters, hidden: 0, action: 'join', summary, details: 'the output' },
    findings: complete ? [{ kind: 'info', message: share }] : [],
  };
}
