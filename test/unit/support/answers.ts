import type { Answer, ClusterAnswer, Gaps } from '../../../shared/fleet/answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { packPage, type Page } from '../../../shared/member/page.ts';

export const pods: ApiResource = {
  group: '',
  version: 'v1',
  plural: 'pods',
  singular: 'pod',
  kind: 'Pod',
  namespaced: true,
  shortNames: [],
  categories: [],
};

export async function fresh(name: string, pages: Page[], gaps: Partial<Gaps> = {}): Promise<ClusterAnswer> {
  return {
    coverage: { name, state: 'fresh', items: pages.flatMap((page) => page.rows).length },
    gaps: { unserved: [], absent: [], ...gaps },
    parts: [{ target: 0, resource: pods, pages: await Promise.all(pages.map(packPage)) }],
  };
}

/** The same rows from the hub's memory, three hours old. */
export function stale(cluster: ClusterAnswer, reason: ClusterCoverage['reason'] = 'Offline'): ClusterAnswer {
  const asOf = new Date(Date.now() - 3 * 3_600_000).toISOString();
  return { ...cluster, coverage: { ...cluster.coverage, state: 'stale', reason, asOf } };
}

export function missing(name: string, reason: ClusterCoverage['reason'], message = 'why'): ClusterAnswer {
  const coverage = { name, state: 'missing', reason, message, items: 0 } as const;
  return { coverage, gaps: { unserved: [], absent: [] }, parts: [] };
}

export const answerOf = (...clusters: ClusterAnswer[]): Answer => ({ clusters, hidden: 0 });

/** A header that ends in `*` is for `-o wide`. Each row's first cell is its name. */
export function table(headers: string[], ...rows: unknown[][]): Page {
  return {
    columns: headers.map((header) => ({
      name: header.replace(/\*$/, ''),
      type: 'string',
      format: header === 'Name' ? 'name' : '',
      priority: header.endsWith('*') ? 1 : 0,
    })),
    rows: rows.map((cells) => ({
      cells,
      object: { metadata: { name: String(cells[0]), namespace: 'shop' } },
    })),
  };
}

export const pastMoment = '2027-01-02T10:00:00.000Z';

/** The same answer about `pastMoment`. With `gapSeconds`, the hub had lost sight of the cluster that long before. */
export function past(cluster: ClusterAnswer, gapSeconds = 0): ClusterAnswer {
  const asOf = new Date(Date.parse(pastMoment) - gapSeconds * 1000).toISOString();
  const why =
    gapSeconds > 0 ? ({ reason: 'TunnelDown', message: 'cut' } as const) : ({ reason: 'Past' } as const);
  const recalled = cluster.coverage.state !== 'missing' && {
    state: 'stale' as const,
    ...why,
    asOf,
    ageSeconds: gapSeconds,
  };
  return { ...cluster, coverage: { ...cluster.coverage, ...recalled, at: pastMoment } };
}
