import { FedError } from '../../shared/fed-error.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import { parseLabelSelector } from '../../shared/kube/label-selector.ts';
import { flagName, type Values } from './command.ts';
import type { selectionOptions } from './selection-options.ts';

/** An empty value is refused, since an unset variable in a script must not widen a query to the whole fleet. */
export function readSelection(flags: Values<typeof selectionOptions>): Selection {
  const { clusters, contexts, excludeClusters } = flags;
  const clusterSelector = flags.clusterSelector?.trim();
  for (const [key, value] of Object.entries({ clusters, contexts, excludeClusters, clusterSelector })) {
    if (value?.length === 0) {
      throw new FedError('Usage', `--${flagName(key)} is empty; give it a value, or leave the flag out`);
    }
  }
  parseLabelSelector(clusterSelector ?? '');
  return { include: contexts ?? clusters, exclude: excludeClusters, selector: clusterSelector };
}
