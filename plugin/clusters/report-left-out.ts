import { FedError } from '../../shared/fed-error.ts';
import { report } from '../cli/terminal.ts';
import { countOf } from '../print/count-of.ts';

/** Says why a list is short or empty. One that is all hidden fails, as it would pass for "every cluster is Ready". */
export function reportLeftOut({ items, hidden }: { items: unknown[]; hidden: number }): void {
  if (items.length === 0 && hidden > 0) {
    throw new FedError(
      'Forbidden',
      `you may not see any selected cluster (${hidden} hidden); an administrator can allow it with kubectl fed grant`,
    );
  }
  if (hidden > 0) report(`note: left out ${countOf(hidden, 'cluster')} that you may not see`);
  else if (items.length === 0) report('No cluster has joined the fleet; add one with: kubectl fed join NAME');
}
