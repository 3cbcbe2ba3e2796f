import { FedError } from '../../../shared/base/errors.ts';
import { valueAt } from '../../../shared/kube/live-object.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { type FieldTerm, maxRequirements, splitFieldSelector } from '../../../shared/kube/selectors.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';

type Read = (object: KubeObject) => string;

/** Reads the text of the first of these paths that is set. */
function fieldAt(paths: string[], unset = ''): Read {
  const split = paths.map((path) => path.split('.'));
  return (object) => {
    for (const keys of split) {
      const value = valueAt(object, ...keys);
      if (value) return `${value as string | number | boolean}`;
    }
    return unset;
  };
}

const plainFields = (...fields: string[]): Record<string, Read> =>
  Object.fromEntries(fields.map((field) => [field, fieldAt([field])]));

const involved = ['kind', 'namespace', 'name', 'uid', 'apiVersion', 'resourceVersion', 'fieldPath'];

/** The fields that API servers select by, beside name and namespace. test/e2e/stale.test.ts compares each with a real one. */
const fieldsByResource: Record<string, Record<string, Read>> = {
  pods: {
    ...plainFields('spec.nodeName', 'spec.restartPolicy', 'spec.schedulerName', 'spec.serviceAccountName'),
    ...plainFields('status.phase', 'status.podIP', 'status.nominatedNodeName'),
    'spec.hostNetwork': fieldAt(['spec.hostNetwork'], 'false'),
  },
  nodes: { 'spec.unschedulable': fieldAt(['spec.unschedulable'], 'false') },
  namespaces: plainFields('status.phase'),
  services: plainFields('spec.clusterIP', 'spec.type'),
  'jobs.batch': { 'status.successful': fieldAt(['status.succeeded'], '0') },
  events: {
    ...plainFields('reason', 'reportingComponent', 'type', ...involved.map((key) => `involvedObject.${key}`)),
    source: fieldAt(['source.component', 'reportingComponent']),
  },
};

/** Use this when the cache cannot tell what the member would have answered. */
export function notRemembered(why: string): FedError {
  return new FedError('NotRemembered', why);
}

export function parseFieldSelector(selector: string): FieldTerm[] {
  const { terms, malformed } = splitFieldSelector(selector);
  if (malformed.length > 0) throw notRemembered(`"${malformed[0]}" is not a field selector`);
  return terms;
}

/** Whether every object that matches `asked` is among those that match `kept`. */
export function covers(kept = '', asked = ''): boolean {
  const terms = new Set(parseFieldSelector(asked).map((term) => JSON.stringify(term)));
  return parseFieldSelector(kept).every((term) => terms.has(JSON.stringify(term)));
}

/** Selects as the member would. A field that it may treat in a way of its own is refused, not guessed. */
export function compileFieldSelector(
  terms: FieldTerm[],
  resource: ApiResource,
): (object: KubeObject) => boolean {
  if (terms.length > maxRequirements)
    throw notRemembered(`the field selector is over the limit of ${maxRequirements} requirements`);
  const name = qualifiedName(resource);
  const fields = new Map(
    Object.entries({
      ...plainFields('metadata.name', ...(resource.namespaced ? ['metadata.namespace'] : [])),
      ...fieldsByResource[name],
    }),
  );
  const tests = terms.map(({ field, equal, value }) => {
    const read = fields.get(field);
    if (!read) throw notRemembered(`the hub cannot select remembered ${name} by ${field}`);
    return (object: KubeObject) => (read(object) === value) === equal;
  });
  return (object) => tests.every((test) => test(object));
}
