/**
 * The audit of one user's request: it names the user in all that is sent to members, and logs one line for a write, an
 * exec or a refusal. A read of history gets one too, as it reaches no member's log. A read of many clusters gets one
 * line for each thing that it read so or was refused, with those clusters. A question such as `auth can-i` gets none.
 */
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { shellSubresources } from '../../../../shared/api/names.ts';
import { type FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { FleetEvent } from '../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../shared/fleet/query.ts';
import { type Attributes, parseRequestInfo } from '../../../../shared/kube/request-info.ts';
import { attribute, type Attribution } from '../../../../shared/member/attribution.ts';
import type { ListRequest, Member } from '../../../../shared/member/member.ts';
import { overrideMember } from '../../../../shared/member/wrappers.ts';
import { type AuditEvent, logAudit } from '../../links/index.ts';

/** Clusters that come within this time share a line. A watch may stay open for hours, so they cannot wait for its end. */
export const gatherMs = 1000;

/** 405 is a write to a fleet context. */
const refusalStatuses = [403, 405];

interface AuditedRequest {
  request: IncomingMessage;
  user: string;
  /** Set in a cluster's own context. */
  cluster: string | undefined;
  path: string;
  parameters: URLSearchParams;
  isQuestion: boolean;
}

type Line = Pick<AuditEvent, 'audit' | 'attempt' | 'refusedBy' | 'at'>;

export class RequestAudit {
  /** For the requests that the hub makes up for the user. */
  readonly attribution: Attribution;
  readonly #subject: AuditedRequest;
  readonly #runtime: Pick<Runtime, 'clock' | 'log'>;
  readonly #id: string;
  readonly #gathered = new Map<string, Line & Pick<AuditEvent, 'clusters'>>();
  /** A watch asks a cluster that refused it again and again. */
  readonly #seen = new Set<string>();
  #cancelFlush: (() => void) | undefined;
  /** The cluster that the request was passed on to. */
  #reached: string | undefined;
  #reason: string | undefined;
  #isAnswered = false;

  constructor(subject: AuditedRequest, runtime: Pick<Runtime, 'clock' | 'log'>) {
    this.#subject = subject;
    this.#runtime = runtime;
    this.#id = subject.request.headersDistinct['audit-id']?.[0] || randomUUID();
    this.attribution = attribute({ user: subject.user }, this.#id);
  }

  attributed(member: Member): Member {
    const { attribution } = this;
    return overrideMember(member, {
      catalogue: (timeoutMs, signal) => member.catalogue(timeoutMs, signal, attribution),
      list: (request, signal) =>
        this.#noticing(member, request, request.name === undefined ? 'list' : 'get', () =>
          member.list({ ...request, attribution }, signal),
        ),
      watch: (request, signal) =>
        this.#noticing(member, request, 'watch', () => member.watch({ ...request, attribution }, signal)),
      request: (request, signal) => {
        this.#reached = member.name;
        const client = request.headers['user-agent']?.toString();
        const headers = { ...request.headers, ...attribute({ user: this.#subject.user }, this.#id, client) };
        return member.request({ ...request, headers }, signal);
      },
    });
  }

  /** An empty `cluster` stands for all that were asked about. */
  refused(cluster: string, attempt: Partial<Attributes>, refusedBy: 'hub' | 'member'): void {
    this.#gather(cluster, { audit: 'refusal', attempt, refusedBy });
  }

  /** `atMs` is the moment that was asked for, or the start of the period. */
  readHistory(cluster: string, attempt: Partial<Attributes>, atMs: number): void {
    this.#gather(cluster, { audit: 'history', attempt, at: new Date(atMs).toISOString() });
  }

  /** Notes each list of a fleet's answer, if the query is about the past. */
  readingPast(query: FleetQuery, events: AsyncIterable<FleetEvent>): AsyncIterable<FleetEvent> {
    return query.at === undefined ? events : this.#notingParts(query, query.at, events);
  }

  failed({ code }: FedError): void {
    this.#reason = code;
  }

  /** The request was open, and has been ended because it lost a right. */
  revoked(): void {
    this.#isAnswered = true;
    this.#log({ audit: 'refusal', refusedBy: 'hub', reason: 'Revoked' });
  }

  /** The first call decides the request's line. There is no status if the client left before its answer. */
  answered(status: number | undefined): void {
    const isFirst = !this.#isAnswered;
    this.#isAnswered = true;
    const outcome = { status, reason: this.#reason ?? (status === undefined ? 'Cancelled' : undefined) };
    // A slow answer begins with 200, and has its failure in the body.
    const isRefusal = refusalStatuses.includes(status ?? 0) || this.#reason === 'Forbidden';
    if (this.#seen.size > 0) return this.#flush(isRefusal ? outcome : {});
    if (!isFirst) return;
    if (isRefusal)
      return this.#log({ audit: 'refusal', refusedBy: this.#reached ? 'member' : 'hub', ...outcome });
    const { request, isQuestion } = this.#subject;
    const isRead = isQuestion || request.method === 'GET' || request.method === 'HEAD';
    // An exec over WebSocket is a GET.
    if (shellSubresources.includes(this.#attempt().subresource ?? ''))
      this.#log({ audit: 'exec', ...outcome });
    else if (!isRead) this.#log({ audit: 'write', ...outcome });
  }

  async *#notingParts(
    { targets, namespace }: FleetQuery,
    atMs: number,
    events: AsyncIterable<FleetEvent>,
  ): AsyncGenerator<FleetEvent> {
    for await (const event of events) {
      if (event.type === 'part') {
        const { group, plural: resource, namespaced } = event.resource;
        const [name, other] = targets[event.target]?.names ?? [];
        const what = { group, resource, namespace: namespaced ? namespace : undefined };
        const attempt = { verb: name ? 'get' : 'list', ...what, name: other ? undefined : name };
        this.readHistory(event.cluster, attempt, atMs);
      }
      yield event;
    }
  }

  #gather(cluster: string, line: Line): void {
    const key = JSON.stringify(line);
    if (this.#subject.isQuestion || this.#seen.has(key + cluster)) return;
    this.#seen.add(key + cluster);
    const gathered = this.#gathered.get(key) ?? { ...line, clusters: [] };
    if (cluster) gathered.clusters.push(cluster);
    this.#gathered.set(key, gathered);
    this.#cancelFlush ??= this.#runtime.clock.after(gatherMs, () => this.#flush());
  }

  async *#noticing<T>(
    member: Member,
    { resource, namespace, more }: ListRequest,
    verb: string,
    events: () => AsyncIterable<T>,
  ): AsyncGenerator<T> {
    try {
      yield* events();
    } catch (error) {
      const attempt = { verb, group: resource.group, resource: resource.plural, namespace };
      // Several lists that were refused together are asked for again one by one, which tells which it was.
      if (hasCode(error, 'Forbidden') && !more) this.refused(member.name, attempt, 'member');
      throw error;
    }
  }

  #flush(outcome: Pick<AuditEvent, 'status' | 'reason'> = {}): void {
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    const { name } = this.#attempt();
    for (const { attempt, ...line } of this.#gathered.values())
      this.#log({ ...line, attempt: { name, ...attempt }, ...outcome });
    this.#gathered.clear();
  }

  #log(event: Pick<AuditEvent, 'audit'> & Partial<AuditEvent>): void {
    const { user, cluster = this.#reached } = this.#subject;
    logAudit(this.#runtime.log, {
      auditID: this.attribution['audit-id'],
      requester: { user },
      clusters: cluster === undefined ? [] : [cluster],
      attempt: this.#attempt(),
      ...event,
    });
  }

  /** A path that names no resource, or cannot be read, is left out. */
  #attempt(): Partial<Attributes> {
    const { request, path, parameters } = this.#subject;
    const method = request.method ?? '';
    try {
      return parseRequestInfo(method, path, parameters);
    } catch {
      return { verb: method.toLowerCase() };
    }
  }
}
