import { type Placement, type PlacementStatus, rebalanceAnnotation } from '../../../shared/api/placement.ts';
import type { Policy } from './safeguards.ts';

/**
 * Whether the policy checked this spec's author. It did if it has stood unchanged since before the Placement was
 * made, or since the hub saw an earlier spec or rebalance token. A policy that came later has checked nothing.
 */
export function judgeAdmission(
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
