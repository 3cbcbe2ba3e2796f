/**
 * The hub writes to members with its own rights, so it acts only on Placements whose author's rights the admission
 * policy has checked. This module reads whether that policy is in force, and decides which specs it has seen.
 */
import { memberClusterType } from '../../../../shared/api/member-cluster.ts';
import {
  type Placement,
  placementPolicy,
  type PlacementStatus,
  placementType,
  rebalanceAnnotation,
} from '../../../../shared/api/placement.ts';
import { type Clock, Notifier } from '../../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import {
  builtIn,
  type KubeObject,
  type ValidatingAdmissionPolicy,
  type ValidatingAdmissionPolicyBinding,
} from '../../../../shared/kube/objects.ts';
import { policyEnforcedAfterMs } from './timing.ts';

interface Policy {
  /** Differs after any edit or removal of the policy or its binding. */
  id: string;
  /** When it came into force, on the control plane's clock. */
  enforcedAtMs: number;
}

export interface AdmissionState {
  /** Absent unless the policy is in force and denies what it should. */
  policy?: Policy;
  /** One of our CRDs is being removed, which deletes all its objects. Workloads must outlive that. */
  isUninstalling: boolean;
}

export class AdmissionCheck {
  readonly changes = new Notifier();
  readonly #api: ApiClient;
  readonly #clock: Clock;
  #latest: { startedAt: number; answer: Promise<AdmissionState> } | undefined;
  #serialized = '';

  constructor(api: ApiClient, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
  }

  /** Returns a read that began after `time`. A watch could lag behind the one that delivered the Placement. */
  readAfter(time: number): Promise<AdmissionState> {
    if (this.#latest && this.#latest.startedAt > time) return this.#latest.answer;
    const latest = { startedAt: this.#clock.now(), answer: this.#read() };
    this.#latest = latest;
    // Callers that share this read get its failure, and later ones read again.
    latest.answer.catch(() => (latest.startedAt = -Infinity));
    return latest.answer;
  }

  async #read(): Promise<AdmissionState> {
    const crds = this.#api.resource(builtIn.customResourceDefinitions);
    const [policy, binding, ...definitions] = await Promise.all([
      this.#api.resource(builtIn.validatingAdmissionPolicies).find(placementPolicy),
      this.#api.resource(builtIn.validatingAdmissionPolicyBindings).find(placementPolicy),
      ...[placementType, memberClusterType].map(({ plural, group }) => crds.find(`${plural}.${group}`)),
    ]);
    const state = {
      policy: policy && binding && enforced(policy, binding),
      isUninstalling: definitions.some((definition) => !definition || definition.metadata.deletionTimestamp),
    };
    const previous = this.#serialized;
    this.#serialized = JSON.stringify(state);
    if (previous !== this.#serialized) this.changes.notify();
    return state;
  }
}

function enforced(
  policy: ValidatingAdmissionPolicy,
  binding: ValidatingAdmissionPolicyBinding,
): Policy | undefined {
  const denies =
    binding.spec?.policyName === placementPolicy &&
    binding.spec.validationActions?.includes('Deny') &&
    // A narrowed binding would let some Placements through unchecked.
    !binding.spec.matchResources &&
    policy.spec?.failurePolicy === 'Fail';
  const enforcedAtMs = Math.max(editedAtMs(policy), editedAtMs(binding)) + policyEnforcedAfterMs;
  if (!denies || enforcedAtMs > Date.now()) return undefined;
  const id = [policy, binding].map(({ metadata }) => `${metadata.uid}/${metadata.generation}`).join();
  return { id, enforcedAtMs };
}

function editedAtMs({ metadata: { creationTimestamp, generation, managedFields = [] } }: KubeObject): number {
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
