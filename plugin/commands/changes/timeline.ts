/**
 * Puts the fleet's changes, changes of state and gaps into one order, with one row for what happened alike in several
 * clusters. For each object in each cluster the rows are in the order of its changes. Times of different clusters are
 * those at which the hub heard of them.
 */
import type { Health } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { parseJson } from '../../../shared/base/json.ts';
import type { Answer, ClusterAnswer } from '../../../shared/fleet/answer.ts';
import type { ChangeSummary } from '../../../shared/kube/change-summary.ts';
import { openChanges, type Period } from '../../../shared/member/changes.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import type { SeenCluster, UnseenSpan } from './seen.ts';

/** What happened, apart from where and when. Equal ones are one object, so they can be compared and cached by identity. */
export type Happening =
  | { kind: 'change'; resource: ApiResource; resourceName: string; summary: ChangeSummary }
  | ({ kind: 'state' } & Health)
  | ({ kind: 'gap'; isOfEveryKind: boolean } & Omit<UnseenSpan, keyof Period>);

/** A happening in one cluster. Its period is a moment, unless it is a gap or its time is uncertain. */
export interface Occurrence extends Period {
  cluster: string;
  what: Happening;
  /** It is empty for a cluster-scoped object. */
  namespace?: string;
  name?: string;
  /** The change was at some unknown time in the period. */
  isBetween?: boolean;
  /** Where it goes in the timeline. */
  orderMs: number;
}

/** The period spans those of the occurrences, which are of one happening and one object. */
export interface TimelineRow extends Period {
  occurrences: [Occurrence, ...Occurrence[]];
}

/** What begins and ends within this time in two clusters happened together. */
const togetherMs = 60_000;

type Intern = (key: string, create: () => Happening) => Happening;

function createIntern(): Intern {
  const known = new Map<string, Happening>();
  return (key, create) => {
    let what = known.get(key);
    if (!what) known.set(key, (what = create()));
    return what;
  };
}

type OpenedPage = Pick<ReturnType<typeof openChanges>, 'changes'> & { happenings: Happening[] };
type PageOpener = (page: Buffer, resource: ApiResource) => OpenedPage;

/** It opens each page once, so a caller can open them while the hub is still sending the rest. */
export function createPageOpener(): PageOpener {
  const opened = new WeakMap<Buffer, OpenedPage>();
  const interns = new Map<string, Intern>();
  return (page, resource) => {
    const known = opened.get(page);
    if (known) return known;
    const resourceName = qualifiedName(resource);
    const intern = interns.get(resourceName) ?? createIntern();
    interns.set(resourceName, intern);
    const { changes, summaries } = openChanges(page);
    const happenings = summaries.map((text) =>
      intern(text, () => ({
        kind: 'change',
        resource,
        resourceName,
        summary: parseJson(text) as ChangeSummary,
      })),
    );
    opened.set(page, { changes, happenings });
    return { changes, happenings };
  };
}

export function buildTimeline(answer: Answer, seen: SeenCluster[], open = createPageOpener()): TimelineRow[] {
  const intern = createIntern();
  const occurrences: Occurrence[] = [];
  for (const cluster of seen) for (const each of gapsOf(cluster, intern)) occurrences.push(each);
  for (const cluster of answer.clusters) {
    for (const each of statesOf(cluster, intern)) occurrences.push(each);
    for (const each of changesOf(cluster, open)) occurrences.push(each);
  }
  return toRows(occurrences.sort((a, b) => a.orderMs - b.orderMs));
}

function gapsOf({ name: cluster, gaps, resources }: SeenCluster, intern: Intern): Occurrence[] {
  return gaps.map(({ fromMs, toMs, ...why }) => {
    const gap = { kind: 'gap', ...why, isOfEveryKind: why.resources.length === resources.length } as const;
    const what = intern(JSON.stringify({ ...gap, resources: gap.resources.toSorted() }), () => gap);
    return { cluster, what, fromMs, toMs, orderMs: fromMs };
  });
}

function statesOf({ coverage, gaps }: ClusterAnswer, intern: Intern): Occurrence[] {
  return (gaps.states?.changes ?? []).map(({ at, state, reason, message }) => {
    const what = intern(JSON.stringify([state, reason, message]), () => ({
      kind: 'state',
      state,
      reason,
      message,
    }));
    const atMs = Date.parse(at);
    return { cluster: coverage.name, what, fromMs: atMs, toMs: atMs, orderMs: atMs };
  });
}

function* changesOf({ coverage, gaps, parts }: ClusterAnswer, open: PageOpener): Generator<Occurrence> {
  const cluster = coverage.name;
  for (const { resource, pages } of parts) {
    const resourceName = qualifiedName(resource);
    // Half of a kind's changes never count.
    if (gaps.history?.find((kind) => kind.resource === resourceName)?.fault) continue;
    let orderMs = 0;
    for (const page of pages) {
      const { changes, happenings } = open(page, resource);
      for (const [index, atMs, name, namespace, sinceMs] of changes) {
        const what = happenings[index];
        if (!what) throw new FedError('ProtocolError', 'the hub sent a change without its summary');
        // A hub's clock that was set back must not put a change before the one that it followed.
        orderMs = Math.max(orderMs, atMs);
        const isBetween = sinceMs !== undefined;
        yield { cluster, what, namespace, name, isBetween, fromMs: sinceMs ?? atMs, toMs: atMs, orderMs };
      }
    }
  }
}

/** The rows of one object, or of the clusters themselves. */
interface Track {
  /** The latest row of each happening, by its index. */
  latest: Map<Happening, number>;
  /** The latest row that each cluster is in. */
  reached: Map<string, number>;
}

/** An occurrence joins the latest row of its happening, unless its cluster is already in that row or in a later one. */
function toRows(occurrences: Occurrence[]): TimelineRow[] {
  const rows: TimelineRow[] = [];
  /** Most objects, such as pods, are in one cluster, and need only the indexes of their rows until another has them. */
  const tracks = new Map<string, Track | number[]>();
  const add = (occurrence: Occurrence): number =>
    rows.push({ fromMs: occurrence.fromMs, toMs: occurrence.toMs, occurrences: [occurrence] }) - 1;

  for (const occurrence of occurrences) {
    const { cluster, what, namespace = '', name, fromMs, toMs } = occurrence;
    const key = what.kind === 'change' ? `${what.resourceName}/${namespace}/${name}` : what.kind;
    let track = tracks.get(key);
    if (!track) {
      tracks.set(key, [add(occurrence)]);
      continue;
    }
    if (Array.isArray(track)) {
      if (rows[track[0] ?? 0]?.occurrences[0].cluster === cluster) {
        track.push(add(occurrence));
        continue;
      }
      tracks.set(key, (track = trackOf(track, rows)));
    }
    let index = track.latest.get(what) ?? -1;
    const row = rows[index];
    if (row && index > (track.reached.get(cluster) ?? -1) && areTogether(row.occurrences[0], occurrence)) {
      row.occurrences.push(occurrence);
      row.fromMs = Math.min(row.fromMs, fromMs);
      row.toMs = Math.max(row.toMs, toMs);
    } else track.latest.set(what, (index = add(occurrence)));
    track.reached.set(cluster, index);
  }
  return rows;
}

function trackOf(indexes: number[], rows: TimelineRow[]): Track {
  const track: Track = { latest: new Map(), reached: new Map() };
  for (const index of indexes) {
    for (const { what, cluster } of rows[index]?.occurrences ?? []) {
      track.latest.set(what, index);
      track.reached.set(cluster, index);
    }
  }
  return track;
}

/**
 * A rollout may take any time to cross a fleet. But two outages at different times are two incidents, and a long span of
 * doubt in one cluster must not blur the known times of the others.
 */
function areTogether(first: Occurrence, other: Occurrence): boolean {
  const apartMs = Math.max(Math.abs(first.fromMs - other.fromMs), Math.abs(first.toMs - other.toMs));
  return apartMs <= togetherMs || (first.what.kind === 'change' && first.isBetween === other.isBetween);
}
