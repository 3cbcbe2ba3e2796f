/** After a restore of the control plane, members may hold copies that are newer than the stored spec. */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  type Manifest,
  type Placement,
  rebalanceAnnotation,
  rollbackPrefix,
} from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { parseJson, stringifyJson } from '../../shared/json.ts';
import { report } from '../cli/terminal.ts';
import { listSome } from '../print/list-some.ts';
import { refuse } from '../setup/check-input.ts';
import { confirm } from '../setup/confirm.ts';

/** The names of the clusters that hold such copies. */
export function newerCopies({ status = {} }: Placement): string[] {
  return [...(status.clusters ?? []), ...(status.oldCopies ?? [])]
    .filter(({ newerRevision }) => newerRevision !== undefined)
    .map(({ name }) => name);
}

/** The token for a rebalance. It allows a rollback only once the user has been told of one and has agreed. */
export async function chooseRebalanceToken(placement: Placement, isConfirmed = false): Promise<string> {
  const newer = newerCopies(placement);
  if (newer.length === 0) return randomUUID();
  const { name } = placement.metadata;
  // Every name is given, because the user is about to decide on them.
  report(
    `warning: the copies in ${newer.join(', ')} are newer than Placement ${name}, as after a restore of the control plane.`,
  );
  report('This rebalance will roll them back to the stored, older spec.');
  if (!isConfirmed) {
    if (!process.stdin.isTTY)
      refuse('there is no terminal to ask on; add --yes to roll back, or apply your current manifests');
    if (!(await confirm(`Roll back ${listSome(newer)}?`)))
      throw new FedError('Conflict', 'nothing is changed, as the answer was not yes');
  }
  return rollbackPrefix + randomUUID();
}

/**
 * The metadata with which an apply overwrites newer copies. Changed manifests do so by themselves, but equal ones
 * need a token to tell them from the restored spec.
 */
export function metadataToOverwrite(stored: Placement, manifests: Manifest[]): Placement['metadata'] {
  const { metadata, spec } = stored;
  const asStored = (): unknown => parseJson(stringifyJson(manifests));
  if (newerCopies(stored).length === 0 || !isDeepStrictEqual(asStored(), spec.manifests)) return metadata;
  const token = rollbackPrefix + randomUUID();
  return { ...metadata, annotations: { ...metadata.annotations, [rebalanceAnnotation]: token } };
}

export function reportOverwrite(stored: Placement, isDryRun = false): void {
  const newer = newerCopies(stored);
  if (newer.length === 0) return;
  const verb = isDryRun ? 'would overwrite' : 'overwrites';
  report(`warning: this ${verb} the copies in ${listSome(newer)}, which are newer than the Placement was`);
}
