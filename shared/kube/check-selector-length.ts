import { FedError } from '../base/errors.ts';

/** A set of a thousand values. A label and a field selector of this length fit in one frame of the tunnel. */
export const maxSelectorLength = 32_768;

export function checkSelectorLength(selector: string | undefined, what: string): void {
  if (selector === undefined || selector.length <= maxSelectorLength) return;
  throw new FedError(
    'Usage',
    `the ${what} has ${selector.length} characters, over the limit of ${maxSelectorLength}; split the query`,
  );
}
