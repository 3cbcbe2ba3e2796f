import type { Logger } from 'pino';
import type { Attributes } from '../../../shared/kube/request-info.ts';
import type { Requester } from '../../../shared/member/attribution.ts';

/** These keep a line under the 16 KiB at which container runtimes split it, unless its names are made to be long. */
const maxClusters = 100;
const maxNameLength = 253;

export interface AuditEvent {
  audit: 'write' | 'exec' | 'refusal' | 'history';
  /** As it is sent to the member. */
  auditID: string;
  requester: Requester;
  clusters: string[];
  attempt: Partial<Attributes>;
  /** The HTTP status of the answer, if there was one. */
  status?: number;
  /** The code of the error, if the hub raised one. */
  reason?: string;
  /** The moment that a read of history asked for, or the start of its period. */
  at?: string;
  refusedBy?: 'hub' | 'member';
}

/**
 * Writes a line that is never rate-limited. It has names and codes only: a body, a query, a proxied path or an error's
 * message can each hold a secret, as the arguments of an exec often do.
 */
export function logAudit(log: Logger, { requester, clusters, attempt, ...event }: AuditEvent): void {
  const { verb, group, resource, subresource, namespace, name } = attempt;
  const names = { verb, resource: group ? `${resource}.${group}` : resource, subresource, namespace, name };
  const cut = (text: string | undefined): string | undefined => text?.slice(0, maxNameLength);
  log.info(
    {
      ...event,
      ...requester,
      clusters: clusters.toSorted().slice(0, maxClusters).map(cut),
      moreClusters: Math.max(clusters.length - maxClusters, 0) || undefined,
      ...Object.fromEntries(Object.entries(names).map(([key, text]) => [key, cut(text)])),
    },
    'audit',
  );
}
