import type { IncomingMessage, ServerResponse } from 'node:http';
import type * as z from 'zod';
import { FedError } from '../../../../shared/base/errors.ts';
import { tryParseJson } from '../../../../shared/base/json.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { SelectedMember } from '../../../../shared/fleet/cluster-read.ts';
import { selectionSchema } from '../../../../shared/fleet/query.ts';
import { selectClusters, type Selected } from '../../../../shared/fleet/selection.ts';
import type { WatchedMember } from '../../../../shared/fleet/watch-encoder.ts';
import type { Member } from '../../../../shared/member/member.ts';
import { absentMember } from '../../../../shared/member/wrappers.ts';
import type { ClusterRegistry } from '../../clusters/index.ts';
import type { RequestAudit } from '../auth/audit.ts';
import type { RbacAuthorizer } from '../auth/rbac.ts';
import { chargeWindows } from './quotas.ts';

export interface ProxyCall extends Pick<Runtime, 'clock' | 'signal'> {
  request: IncomingMessage;
  response: ServerResponse;
  /** What follows `proxy`, still escaped and with its dot segments, as `parseRequestInfo` needs it. */
  path: string;
  parameters: URLSearchParams;
  rights: RbacAuthorizer;
  audit: RequestAudit;
  registry: ClusterRegistry;
  /** The caller's account in the memory budget. */
  account: string;
  /** Counts the member's streams against the caller's limit, and names the caller in its audit log. */
  metered(member: Member): Member;
  /** The message that says when the hub ends a stream. */
  limitNotice: string;
}

export function selectMembers(request: ProxyCall): (WatchedMember & SelectedMember)[] {
  const { registry, account, clock } = request;
  return select(request).map(({ name, exact }) => {
    const entry = registry.entries.get(name);
    const member = entry ? chargeWindows(request.metered(entry.member), account, clock) : unknownMember(name);
    const { uid = '', creationTimestamp } = entry?.object.metadata ?? {};
    // A MemberCluster that was restored from a backup was created long after its cluster joined.
    const joinedAtMs =
      creationTimestamp && entry?.firstUid === uid ? Date.parse(creationTimestamp) : undefined;
    return { member, exact, id: uid, joinedAtMs, clock };
  });
}

export function select({ parameters, registry }: ProxyCall): Selected[] {
  const labels = [...registry.entries].map(([name, { object }]) => [name, object.metadata.labels] as const);
  return selectClusters(new Map(labels), parameter(parameters, 'selection', selectionSchema));
}

export function parameter<T>(parameters: URLSearchParams, name: string, schema: z.ZodType<T>): T {
  const value = tryParseJson(parameters.get(name) ?? '{}');
  if (value === undefined) throw new FedError('Usage', `the ${name} is not JSON`);
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  const field = issue?.path.findLast((key) => typeof key === 'string') ?? name;
  throw new FedError('Usage', `bad ${field}: ${issue?.message}`);
}

export function notJoined(name: string): string {
  return `no cluster named "${name}" has joined; see: kubectl fed clusters`;
}

export function unknownMember(name: string): Member {
  return absentMember(name, new FedError('UnknownCluster', notJoined(name)));
}
