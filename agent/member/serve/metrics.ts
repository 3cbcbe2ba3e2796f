import { Registry } from 'prom-client';
import { addMetric, type Reading } from '../../../shared/base/metrics-server.ts';
import type { AgentStats } from '../connection/context.ts';

export function agentMetrics(stats: AgentStats): Registry {
  const registry = new Registry();
  const add = (name: string, help: string, read: () => Reading, ...labelNames: string[]): void =>
    addMetric(registry, `fed_agent_${name}`, help, read, labelNames);
  add('active', '1 if this pod is active, 0 if it stands by.', () => Number(stats.active));
  add('tunnel_up', '1 while this pod has a tunnel to the hub.', () => Number(stats.tunnelUp));
  add('reconnects_total', 'Tunnels opened in place of an earlier one.', () => stats.reconnects);
  add('heartbeats_total', 'Heartbeats sent to the hub.', () => stats.heartbeats, 'result');
  add('tunnel_bytes_total', "Bytes in the tunnel's frames.", () => stats.bytes, 'direction');
  return registry;
}
