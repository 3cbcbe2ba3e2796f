import { type Condition, defineResource, type KubeObject } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selectors.ts';
import { apiVersion, group } from './names.ts';

export const placementType = defineResource<Placement>(apiVersion, 'Placement', 'Namespaced');

/**
 * The ValidatingAdmissionPolicy and its binding. It checks every write. The hub has no fleet rights, so it may change
 * only the status and `cleanUpFinalizer`.
 */
export const placementPolicy = 'fed-placement-rights';
/** Holds a deleted Placement until its copies are removed. */
export const cleanUpFinalizer = `${group}/remove-copies`;

/** On a Placement: any new token asks for a fresh split. The hub echoes it in `status.rebalanced`. */
export const rebalanceAnnotation = `${group}/rebalance`;
/** A rebalance token that starts with this also lets the spec overwrite copies that are newer than it. */
export const rollbackPrefix = 'rollback-';

/** On a Placement: while it is `true`, the hub writes nothing to any member for it. */
export const pausedAnnotation = `${group}/paused`;
export const isPaused = ({ metadata }: Pick<Placement, 'metadata'>): boolean =>
  metadata.annotations?.[pausedAnnotation] === 'true';

/**
 * On a MemberCluster, before it is deleted: the copies stay, and the hub revokes the key at once. Without it,
 * `revokeFinalizer` keeps the key and the tunnel until the copies are removed, for `leaveLimitMs` at most.
 */
export const leaveAnnotation = `${group}/leave`;
export type LeaveMode = 'keep-workloads' | 'force';
export const leaveLimitMs = 5 * 60_000;

/** On every copy in a member: the UID of its Placement. Nothing without it is ever changed. */
export const placementLabel = `${group}/placement-uid`;
/** On every copy: the name of its Placement, and the `status.revision` that last wrote it. */
export const placementAnnotation = `${group}/placement`;
export const revisionAnnotation = `${group}/revision`;

/** The longest pause before the hub tries a failed write again. */
export const maxRetryMs = 10_000;

/** A cluster must match both. Names are exact, and an absent or empty list or selector matches every cluster. */
export interface ClusterMatch {
  names?: string[];
  selector?: LabelSelector;
}

export interface Manifest extends KubeObject {
  apiVersion: string;
  kind: string;
  spec?: Record<string, unknown>;
}

export interface PlacementSpec {
  manifests: Manifest[];
  /** `exclude` holds names, or patterns with `*` and `?`. `min` is 1 by default. */
  clusters?: ClusterMatch & { exclude?: string[]; min?: number; max?: number };
  replicas?: {
    /** `Duplicated` by default. */
    mode?: 'Duplicated' | 'Divided';
    /** The first match counts. With no weights every cluster has 1; with some, a cluster that matches none has 0. */
    weights?: (ClusterMatch & { weight: number })[];
  };
  /** A duration, such as `5m`. */
  failoverAfter?: string;
}

/** One cluster's part of a binding. */
export interface Share {
  name: string;
  /** The MemberCluster's UID, so that a later cluster of that name counts as a new one. */
  uid: string;
  /** The sum of `workloads`. */
  replicas: number;
  /** The replicas of each Deployment and StatefulSet, by `Kind/name`. */
  workloads: Record<string, number>;
  /** The higher counts that it keeps running until the replicas that moved away are ready elsewhere. */
  holding?: Record<string, number>;
}

/** Its `replicas` are what the member should run now, which for an autoscaled workload is the autoscaler's count. */
export interface BoundCluster extends Share {
  readyReplicas: number;
  /** Whether the member holds every manifest as this revision has it. */
  applied: boolean;
  /** Waiting cannot make it ready: an object was refused or has failed, and somebody has to act. */
  needsAction?: boolean;
  /** The member holds copies of this revision, which is newer than the Placement's. They are left alone. */
  newerRevision?: number;
  /** It has been out of reach ever since it was bound, so nothing was written to it. */
  untouched?: boolean;
  /** The objects that left the spec and stay on purpose, by `Kind/name`. */
  kept?: string[];
  /** The member cannot be seen, so `readyReplicas` and `applied` are the last known. */
  stale?: boolean;
  message?: string;
}

/** A cluster that is out of the binding, and may still hold copies. */
export interface OldCopy extends Pick<BoundCluster, 'name' | 'uid' | 'needsAction' | 'newerRevision'> {
  reason: 'Unjoined' | 'FailedOver' | 'Rescheduled';
  /** The replicas that it was left with, by `Kind/name`. It holds them if it is bound again. */
  running?: Record<string, number>;
  /** The copies stay on purpose for now, so they do not keep the Placement from being Ready. */
  kept?: boolean;
  message?: string;
}

/** A cluster that the spec chooses, and that is not in the binding. */
export interface Unplaced {
  name: string;
  reason: 'NotInFleet' | 'NamespaceNotAllowed' | 'Unreachable' | 'OverMax' | 'NoShare' | 'FailedOver';
  /** The last split left the cluster out, and is made again once the cluster can take its share. */
  isOwed?: boolean;
  message: string;
}

/** Whether the cluster should have a copy. The others are left out on purpose, and do not block Ready. */
export const isMissing = ({ reason }: Unplaced): boolean =>
  reason === 'NotInFleet' || reason === 'NamespaceNotAllowed' || reason === 'Unreachable';

/** The clusters in which one manifest of a Job, or of a Pod that ends, was started. It is never started there again. */
export interface Run {
  /** `Kind/name`. */
  object: string;
  hash: string;
  /** By the cluster's name. `Started` is stored before the object is created, and stays if its end was not seen. */
  clusters: Record<string, 'Started' | 'Succeeded' | 'Failed'>;
}

/** Copies that the hub can no longer remove. The entry goes when a cluster of that name adopts them. */
export interface LeftBehind {
  name: string;
  reason: 'NoReplacement' | 'Unreachable' | 'KeepWorkloads' | 'Forced' | 'TimedOut' | 'ClaimsKept';
  message: string;
}

export type PlacementCondition = Condition<'Scheduled' | 'Applied' | 'Ready'>;

/** The reasons of `Scheduled` with which the hub writes to no member. */
const frozenReasons = ['PolicyMissing', 'NotAdmitted', 'InvalidSpec', 'Uninstalling'];

export const isFrozen = (reason = ''): boolean => frozenReasons.includes(reason);

/** Copies carry `at` and `generation`, which tell a restored spec from a newly applied one. */
export interface Stamp {
  hash: string;
  /** The last rebalance token that asked for a rollback. */
  rollback?: string;
  /** When an author last changed either, in milliseconds on the control plane's clock. */
  at: number;
  /** The Placement's generation. It does not advance while a member has newer copies. */
  generation: number;
}

/** The hub also keeps its own state here, so the CRD must keep every field. */
export interface PlacementStatus {
  observedGeneration?: number;
  scheduledGeneration?: number;
  /** Grows with every change of the spec or the binding. */
  revision?: number;
  stamp?: Stamp;
  /** The last `rebalanceAnnotation` that the binding reflects. */
  rebalanced?: string;
  /** The binding. */
  clusters?: BoundCluster[];
  unplaced?: Unplaced[];
  /** Removed once their replacements are ready. */
  oldCopies?: OldCopy[];
  /** These are also reported in a Warning Event `CopiesLeftBehind` on the MemberCluster. */
  leftBehind?: LeftBehind[];
  /** The runs of the current manifests, and the latest of earlier ones. */
  runs?: Run[];
  /** Every kind that a member may hold a copy of, for pruning. */
  kinds?: { apiVersion: string; kind: string }[];
  /** Whether this generation and rebalance token are known to have passed the policy, and which policy was in force. */
  admission?: { policy: string; generation: number; token?: string; passed: boolean };
  conditions?: PlacementCondition[];
}

export interface Placement extends Required<KubeObject> {
  kind: 'Placement';
  spec: PlacementSpec;
  status?: PlacementStatus;
}

/** The clusters that may hold copies: those of the binding, and those with old copies. */
export function holdersOf(status: PlacementStatus | undefined): (BoundCluster | OldCopy)[] {
  return [...(status?.clusters ?? []), ...(status?.oldCopies ?? [])];
}
