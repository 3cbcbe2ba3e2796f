import { FedError } from '../../../shared/fed-error.ts';
import { parseLabelSelector } from '../../../shared/kube/label-selector.ts';
import { type FieldTerm, parseFieldSelector } from '../memory/field-selector.ts';
import type { FleetCall, Subject } from './fleet-call.ts';
import { splitName, useOwnContext } from './split-name.ts';

/**
 * The selectors as members must get them. No member knows a name with `@CLUSTER`, so it would match nothing
 * and pass for an empty answer. Only `metadata.name=` is translated, which `kubectl get NAME -w` sends.
 */
export function readSelectors(
  parameters: URLSearchParams,
  { warn }: Pick<FleetCall, 'warn'>,
): Pick<Subject, 'cluster' | 'labelSelector' | 'fieldSelector'> {
  function refusal(term: string, value: string): FedError {
    const message = `the selector "${term}" holds "@", which members do not know; ${useOwnContext(value)}`;
    // `kubectl describe` drops the error, and would show an object as if it had no events.
    const lacking =
      'events and related objects cannot be looked up here, so any "<none>" for them is unproven';
    warn([`${lacking}; ${useOwnContext(value)}`]);
    return new FedError('BadRequest', message);
  }

  const labelSelector = parameters.get('labelSelector') || undefined;
  const labelValue = labelSelector?.split(/[\s=!(),]/).find((word) => word.includes('@'));
  if (labelSelector && labelValue) throw refusal(labelSelector, labelValue);
  parseLabelSelector(labelSelector ?? '');

  let cluster: string | undefined;
  const terms = termsOf(parameters.get('fieldSelector') ?? '').map(({ field, equal, value }) => {
    const operator = equal ? '=' : '!=';
    const split = splitName(value);
    if (field === 'metadata.name' && equal && cluster === undefined) cluster = split.cluster;
    else if (value.includes('@')) throw refusal(field + operator + value, value);
    return field + operator + split.name.replaceAll(/[\\,=]/g, '\\$&');
  });
  return { cluster, labelSelector, fieldSelector: terms.join(',') || undefined };
}

function termsOf(selector: string): FieldTerm[] {
  try {
    return parseFieldSelector(selector);
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('BadRequest', `${message}; write it like status.phase=Running`, { cause });
  }
}
