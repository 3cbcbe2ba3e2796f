import type { HealthState } from '../../../shared/api/member-cluster.ts';
import type { Health } from './evaluate.ts';

/** By state, then by reason. `other` is for the reasons that are not listed. */
const steps: Partial<Record<HealthState, Record<string, string>>> = {
  Degraded: {
    HeartbeatLost: "check the route from the member to the hub's URL",
    NewConnectionsBlocked: 'check recent firewall changes, and do not restart the agent meanwhile',
  },
  TunnelDown: {
    UnknownHost: "check the tunnel's URL and the member's DNS",
    UntrustedCertificate: "give join the ingress's CA with --hub-ca",
    UpgradeRefused: 'let the ingress pass websocket upgrades',
    ProxyRefused: 'check the login in --https-proxy',
    other: "check the route from the member to the tunnel's URL",
  },
  APIServerDown: {
    Forbidden: "repeat kubectl fed join to restore the agent's rights",
    Unauthorized: "repeat kubectl fed join to restore the agent's ServiceAccounts",
    other: "check the member's control plane",
  },
  Offline: { other: 'check the cluster, its way out, and the pods in its fed-agent namespace' },
};

export function nextStep({ state, reason }: Health): string | undefined {
  return steps[state]?.[reason] ?? steps[state]?.other;
}
