import type { StateChange } from '../api/member-cluster.ts';
import { FedError } from '../base/errors.ts';
import type { PeriodSeen } from '../member/changes.ts';
import type { ApiResource, ListEvent } from '../member/member.ts';
import type { Ambiguity } from '../member/resolve-resource.ts';
import { PageAssembler } from '../member/store.ts';
import type { FailureEvent } from './channel.ts';
import type { ClusterCoverage, FailureReason } from './coverage.ts';

/** What a cluster does not have. For a stale cluster, this is as old as its rows. */
export interface Gaps {
  /** Resources, as typed, that it does not serve. */
  unserved: string[];
  /** Named objects, as `resource/name` with the resource as typed. */
  absent: string[];
  ambiguous?: Ambiguity[];
  /** In a query with a filter, the targets that could not be read, by index. Their parts do not count. */
  unread?: { target: number; reason: FailureReason; message: string }[];
  /** Whether the query's namespace exists. It is set only with `verify`, and only if that could be established. */
  hasNamespace?: boolean;
  /** In a read of changes, how much the hub saw of each kind. */
  history?: KindHistory[];
  /** In a read of changes, those of the cluster's state, if the user may see it. With `isCut`, earlier ones are lost. */
  states?: { changes: StateChange[]; isCut: boolean };
}

export interface KindHistory extends PeriodSeen {
  /** Such as `deployments.apps`, or as typed if the cluster does not serve it. */
  resource: string;
  /** The changes of status alone that were left out. */
  statusChanges: number;
  /** Why it could not be read. Its parts then do not count. */
  fault?: { reason: FailureReason; message: string };
}

/** A fleet's answer as it streams. Clusters interleave, and each cluster's events are in order. */
export type FleetEvent =
  /** Begins the pages of one list, or of one named object. `target` is an index into the query's targets. */
  | ({ type: 'part'; cluster: string } & Pick<Part, 'target' | 'resource' | 'more'>)
  | (Exclude<ListEvent, { type: 'progress' }> & { cluster: string })
  /** The cluster's parts so far do not count. Last-known ones may follow. */
  | { type: 'void'; cluster: string }
  /** A cluster's last event. Its parts count unless it is missing. */
  | { type: 'done'; coverage: ClusterCoverage; gaps: Gaps }
  /** It is sent at least every `waitingEveryMs`, so silence means that the connection is dead. */
  | { type: 'waiting'; clusters: string[] }
  | FailureEvent
  /** An answer without this event was cut. `clusters` counts the `done` events. */
  | { type: 'end'; clusters: number; hidden: number };

export const waitingEveryMs = 500;

export interface Part {
  /** An index into the query's targets. */
  target: number;
  resource: ApiResource;
  /** The resources of the later targets, if all were read in one request. A page of one of them has its index. */
  more?: ApiResource[];
  /** The pages stay packed until they are printed, as a fleet's objects would not fit in memory otherwise. */
  pages: Buffer[];
  /** The member's version of the list, from which a watch can go on. */
  resourceVersion?: string;
}

export interface ClusterAnswer {
  coverage: ClusterCoverage;
  gaps: Gaps;
  /** It is empty when the cluster is missing, since half a list never counts. */
  parts: Part[];
}

export interface Answer {
  clusters: ClusterAnswer[];
  hidden: number;
}

/** Sees each page as it arrives, including those that turn out not to count. */
export type PageListener = (page: Buffer, resource: ApiResource) => void;

/** Throws unless the stream accounts for every cluster. */
export async function collectAnswer(
  events: AsyncIterable<FleetEvent>,
  onWaiting: (clusters: string[]) => void = () => {},
  onPage?: PageListener,
): Promise<Answer> {
  const open = new Map<string, { parts: Part[]; assembler: PageAssembler }>();
  const clusters: ClusterAnswer[] = [];
  for await (const event of events) {
    switch (event.type) {
      case 'part': {
        const part = { target: event.target, resource: event.resource, more: event.more, pages: [] };
        const parts = [...(open.get(event.cluster)?.parts ?? []), part];
        open.set(event.cluster, { parts, assembler: new PageAssembler() });
        break;
      }
      case 'chunk':
      case 'page':
      case 'restart': {
        const cluster = open.get(event.cluster);
        const part = cluster?.parts.at(-1);
        if (!cluster || !part)
          throw new FedError('ProtocolError', 'the hub sent rows that belong to no list');
        if (event.type === 'chunk') cluster.assembler.add(event.bytes);
        else if (event.type === 'restart') [part.pages, cluster.assembler] = [[], new PageAssembler()];
        else {
          const page = cluster.assembler.take();
          part.pages.push(page);
          onPage?.(page, part.resource);
          part.resourceVersion = event.resourceVersion;
        }
        break;
      }
      case 'void':
        open.delete(event.cluster);
        break;
      case 'done': {
        const { coverage, gaps } = event;
        const isWhole = (part: Part): boolean =>
          coverage.state !== 'missing' && !gaps.unread?.some(({ target }) => target === part.target);
        const parts = open.get(coverage.name)?.parts.filter(isWhole) ?? [];
        open.delete(coverage.name);
        clusters.push({ coverage, gaps, parts });
        break;
      }
      case 'waiting':
        onWaiting(event.clusters);
        break;
      case 'error':
        throw new FedError(event.code, event.message);
      case 'end':
        if (event.clusters !== clusters.length) break;
        clusters.sort((a, b) => (a.coverage.name < b.coverage.name ? -1 : 1));
        return { clusters, hidden: event.hidden };
    }
  }
  throw new FedError('ConnectionLost', 'the answer was cut before its end');
}
