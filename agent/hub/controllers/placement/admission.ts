import { group } from '../../../../shared/api/names.ts';
import {
  type Placement,
  placementPolicy,
  type PlacementStatus,
  rebalanceAnnotation,
} from '../../../../shared/api/placement.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { Notifier } from '../../../../shared/base/notifier.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import type { ObjectMeta } from '../../../../shared/kube/objects.ts';

/** An API server takes up to a second to enforce a new policy, and its timestamps drop the fraction. */
const enforcedAfterMs = 2000;
const admissionPath = '/apis/admissionregistration.k8s.io/v1';

interface Stored {
  metadata: Omit<ObjectMeta, 'managedFields'> & {
    generation?: number;
    managedFields?: { time?: string; subresource?: string }[];
  };
  spec?: {
    policyName?: string;
    validationActions?: string[];
    failurePolicy?: string;
    matchResources?: unknown;
  };
}

export interface Policy {
  /** Differs after any edit or removal of the policy or its binding. */
  id: string;
  /** On the control plane's clock. */
  enforcedAtMs: number;
}

export interface AdmissionState {
  /** Absent unless it denies. */
  policy?: Policy;
  /** One of our CRDs is being removed, which deletes every object of it without anybody meaning that. */
  isUninstalling: boolean;
}

/** What must be known of the control plane before a Placement is acted on. */
export class AdmissionCheck {
  readonly changes = new Notifier();
  readonly #api: ApiClient;
  readonly #clock: Clock;
  #latest: { startedAt: number; answer: Promise<AdmissionState> } | undefined;
  #told = '';

  constructor(api: ApiClient, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
  }

  /** As read after that time. A watch would not do, as it may lag behind the one that showed the Placement. */
  readAfter(time: number): Promise<AdmissionState> {
    if (this.#latest && this.#latest.startedAt > time) return this.#latest.answer;
    const latest = { startedAt: this.#clock.now(), answer: this.#read() };
    this.#latest = latest;
    // Its callers get the failure, and later ones ask again.
    latest.answer.catch(() => (latest.startedAt = -Infinity));
    return latest.answer;
  }

  async #read(): Promise<AdmissionState> {
    const [policy, binding, ...definitions] = await Promise.all(
      [
        `${admissionPath}/validatingadmissionpolicies/${placementPolicy}`,
        `${admissionPath}/validatingadmissionpolicybindings/${placementPolicy}`,
        `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/placements.${group}`,
        `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/memberclusters.${group}`,
      ].map((path) => this.#api.find<Stored>(path)),
    );
    const guarded = {
      policy: policy && binding && enforced(policy, binding),
      isUninstalling: definitions.some((definition) => !definition || definition.metadata.deletionTimestamp),
    };
    const told = this.#told;
    this.#told = JSON.stringify(guarded);
    if (told !== this.#told) this.changes.notify();
    return guarded;
  }
}

function enforced(policy: Stored, binding: Stored): Policy | undefined {
  const denies =
    binding.spec?.policyName === placementPolicy &&
    binding.spec.validationActions?.includes('Deny') &&
    // One that is narrowed would let some Placements by.
    !binding.spec.matchResources &&
    policy.spec?.failurePolicy === 'Fail';
  const enforcedAtMs = Math.max(editedAtMs(policy), editedAtMs(binding)) + enforcedAfterMs;
  if (!denies || enforcedAtMs > Date.now()) return undefined;
  const id = [policy, binding].map(({ metadata }) => `${metadata.uid}/${metadata.generation}`).join();
  return { id, enforcedAtMs };
}

function editedAtMs({ metadata: { creationTimestamp, generation, managedFields = [] } }: Stored): number {
  const edits = generation === 1 ? [] : managedFields.filter(({ subresource }) => !subresource);
  const times = [creationTimestamp, ...edits.map(({ time }) => time)];
  return Math.max(...times.map((time) => Date.parse(time ?? '') || 0));
}

/**
 * Whether the policy checked this spec's author. It did if it has stood unchanged since before the Placement was
 * made, or since the hub saw an earlier spec or rebalance token. A policy that came later has checked nothing.
 */
export function evaluateAdmission(
  { metadata, status }: Placement,
  policy: Policy,
): NonNullable<PlacementStatus['admission']> {
  const { generation = 0, creationTimestamp = '', annotations } = metadata;
  // An empty token asks for no rebalance, so it must not admit a spec either.
  const token = annotations?.[rebalanceAnnotation] || undefined;
  const last = status?.admission;
  const isSame = last?.generation === generation && last.token === token;
  const passed =
    Date.parse(creationTimestamp) >= policy.enforcedAtMs ||
    (isSame ? last.passed : last?.policy === policy.id);
  return { policy: policy.id, generation, token, passed };
}
