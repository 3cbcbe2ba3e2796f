import { labelKeyPattern, type Labels } from '../../shared/kube/selectors.ts';
import { refuse, refuseEmpty, sortedSet } from '../cli/input.ts';
import type { SelectedFleet } from '../client/fleet/selected-fleet.ts';
import { labelHeader } from './columns.ts';
import { formatCell } from './table.ts';

/**
 * The columns of `--cluster-label-columns`, which go straight after CLUSTER or before CLUSTERS. Without the flag there
 * are none, and `load` asks nothing.
 */
export class ClusterColumns {
  readonly headers: string[];
  readonly #keys: string[];
  #labels = new Map<string, Labels | undefined>();

  /** Refuses a bad flag at once, before any cluster is asked. */
  constructor({ clusterLabelColumns: keys, output }: { clusterLabelColumns?: string[]; output?: string }) {
    refuseEmpty({ clusterLabelColumns: keys });
    if (keys && output && !/^(wide$|custom-columns)/i.test(output))
      refuse(
        '--cluster-label-columns is for tables; for a script, read the labels with: kubectl fed clusters -o json',
      );
    this.#keys = keys ?? [];
    const bad = this.#keys.find((key) => !labelKeyPattern.test(key));
    if (bad !== undefined) refuse(`"${bad}" is not the key of a label; write it like region`);
    this.headers = this.#keys.map(labelHeader);
  }

  /** Reads the clusters' labels. A key that none has is refused, as its column would make all of them look alike. */
  async load(fleet: Pick<SelectedFleet, 'labels'>): Promise<void> {
    if (this.#keys.length === 0) return;
    const labels = await fleet.labels();
    const known = sortedSet([...labels.values()].flatMap((each) => Object.keys(each ?? {})));
    const absent = this.#keys.find((key) => !known.includes(key));
    if (absent !== undefined && labels.size > 0)
      refuse(`no cluster has the label "${absent}"; see their labels with: kubectl fed clusters -o wide`);
    this.#labels = labels;
  }

  /** For a watch that a cluster may have joined. If its labels cannot be read, its cells say so, and the watch goes on. */
  async refresh(fleet: Pick<SelectedFleet, 'labels'>): Promise<void> {
    await this.load(fleet).catch(() => {});
  }

  /** Returns inert cells. For a row about several clusters, each cell lists their distinct values. */
  cellsOf(clusters: string[]): string[] {
    return this.#keys.map((key) =>
      formatCell(sortedSet(clusters.map((name) => this.#valueOf(name, key))).join()),
    );
  }

  #valueOf(cluster: string, key: string): string {
    if (!this.#labels.has(cluster)) return '<unknown>';
    const labels = this.#labels.get(cluster) ?? {};
    return Object.hasOwn(labels, key) ? labels[key] || '""' : '<none>';
  }
}
