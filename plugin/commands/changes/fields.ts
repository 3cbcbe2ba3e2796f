/** A change's fields in the few words of a table, such as `image: v41 → v42`. */
import { stringifyJson } from '../../../shared/base/json.ts';
import type { ChangeSummary, FieldChange } from '../../../shared/kube/change-summary.ts';
import { formatPath, type Step } from '../../../shared/kube/compare-fields.ts';

const containerLists = new Set<Step | undefined>(['containers', 'initContainers', 'ephemeralContainers']);
/** A field of `spec` keeps that prefix if it could be taken for one of these. */
const otherRoots = new Set<Step | undefined>([
  'status',
  'labels',
  'annotations',
  'finalizers',
  'ownerReferences',
]);

export function describeFields({ type, fields, more, hasOneContainer }: ChangeSummary): string {
  if (type !== 'modified') return '';
  if (!fields) return 'the hub could not compare the two versions';
  if (fields.length === 0) return 'bookkeeping only';
  const parts = fields.map(
    (field) => `${shortName(field, hasOneContainer === true)}: ${describeValues(field)}`,
  );
  return parts.join(', ') + (more ? `, and ${more} more` : '');
}

function shortName({ path, isOrder }: FieldChange, hasOneContainer: boolean): string {
  const at = path[0] === 'spec' ? path.findIndex((step) => containerLists.has(step)) : -1;
  // Only the pod template of a built-in workload is known to be the only one in its object.
  const isOfPod =
    at > 0 && /^(\.spec\.jobTemplate)?(\.spec\.template)?\.spec$/.test(formatPath(path.slice(0, at)));
  const steps = isOfPod
    ? path.slice(hasOneContainer && path.length > at + 2 ? at + 2 : at)
    : path.filter((step, index) => !isImplied(step, path[index - 1], path[index + 1]));
  // The keys of an item speak for themselves: `env[LEVEL]`, `ports[80/TCP]`.
  const parts = steps.map((step) =>
    typeof step === 'object' ? `[${Object.values(step).join('/')}]` : formatPath([step]),
  );
  return (isOrder ? 'order of ' : '') + parts.join('').replace(/^\./, '');
}

function isImplied(step: Step, previous: Step | undefined, next: Step | undefined): boolean {
  if (next === undefined || ![undefined, 'template', 'jobTemplate'].includes(previous as string))
    return false;
  return step === 'metadata' || (step === 'spec' && !otherRoots.has(next));
}

function describeValues({ path, from, to, isCut }: FieldChange): string {
  if (path.at(-1) === 'image' && !isCut && typeof from === 'string' && typeof to === 'string') {
    const [, repository, tag] = /^([^@]*?)(?::(?=[^/]*$)|@)(.+)$/.exec(from) ?? [];
    const [, newRepository, newTag] = /^([^@]*?)(?::(?=[^/]*$)|@)(.+)$/.exec(to) ?? [];
    if (tag && repository === newRepository) return `${tag} → ${newTag}`;
  }
  // Quotes tell "1" from 1, and show where a value with spaces ends.
  const isOfOneType = from === undefined || to === undefined || typeof from === typeof to;
  const show = (value: unknown): string => {
    if (value === undefined) return '<none>';
    const isBare = typeof value === 'string' && (isCut || (isOfOneType && /^[^\s,<"]+$/.test(value)));
    return isBare ? value : stringifyJson(value);
  };
  return `${show(from)} → ${show(to)}`;
}
