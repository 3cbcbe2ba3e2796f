import { parseDuration } from '../../shared/base/duration.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { checkSelectorLength, parseLabelSelector } from '../../shared/kube/selectors.ts';
import { refuse } from '../cli/input.ts';

const maxTimeoutMs = 24 * 3_600_000;

/** The namespace is left to the caller, as it may come from the kubeconfig. */
export function buildQuery(
  flags: { selector?: string; fieldSelector?: string; namespace?: string; timeout: string },
  operands: string[],
): Omit<FleetQuery, 'namespace' | 'table' | 'detail'> {
  const targets = parseTargets(operands);
  const labelSelector = flags.selector || undefined;
  const fieldSelector = flags.fieldSelector || undefined;
  parseLabelSelector(labelSelector ?? '');
  checkSelectorLength(fieldSelector, 'field selector');
  if ((labelSelector ?? fieldSelector) && targets.some(({ names }) => names.length > 0)) {
    refuse('a name and a selector do not go together; leave one of them out');
  }
  const timeoutMs = parseDuration(flags.timeout, '--timeout');
  if (timeoutMs === 0 || timeoutMs > maxTimeoutMs) {
    refuse(`--timeout: "${flags.timeout}" is out of range; give 1ms to 24h`);
  }
  if (flags.namespace) checkName(flags.namespace);
  return { targets, labelSelector, fieldSelector, timeoutMs };
}

function parseTargets(operands: string[]): FleetQuery['targets'] {
  const [types = '', ...names] = operands;
  const pairs = operands.filter((operand) => operand.includes('/'));
  if (pairs.length === 0) {
    const resources = new Set(types.split(',').map(checkType));
    return [...resources].map((resource) => ({ resource, names: [...new Set(names.map(checkName))] }));
  }
  if (pairs.length < operands.length) {
    refuse('write either TYPE NAME... or TYPE/NAME..., and do not mix the two');
  }
  const namesByType = new Map<string, Set<string>>();
  for (const pair of pairs) {
    const slash = pair.indexOf('/');
    const [resource, name] = [checkType(pair.slice(0, slash)), checkName(pair.slice(slash + 1))];
    namesByType.set(resource, (namesByType.get(resource) ?? new Set<string>()).add(name));
  }
  return [...namesByType].map(([resource, named]) => ({ resource, names: [...named] }));
}

function checkType(type: string): string {
  if (/^[a-z0-9][-\w.]*$/i.test(type)) return type;
  refuse(`"${type}" is not a resource type; write it like pods, pods,svc or pod/web-0`);
}

/** The hub checks names too. Its schema is not reused here, because zod would add 50 ms to every start. */
function checkName(name: string): string {
  if (!/^\.{0,2}$|[/%]/.test(name)) return name;
  refuse(`bad name "${name}"; give one that is not empty or dots, and has no "/" or "%"`);
}
