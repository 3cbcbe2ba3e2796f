import { Counter, Gauge, Registry } from 'prom-client';
import type { AgentStats } from '../connection/context.ts';

export function agentMetrics(stats: AgentStats): Registry {
  const registry = new Registry();
  const registers = [registry];

  function gauge(name: string, help: string, read: () => boolean): void {
    const metric: Gauge = new Gauge({ name, help, registers, collect: () => metric.set(Number(read())) });
  }

  function counter(name: string, help: string, labelNames: string[], fill: (metric: Counter) => void): void {
    const collect = (): void => {
      metric.reset();
      fill(metric);
    };
    const metric = new Counter({ name, help, labelNames, registers, collect });
  }

  function labelled(name: string, help: string, label: string, counts: Record<string, number>): void {
    counter(name, help, [label], (metric) => {
      for (const [value, count] of Object.entries(counts)) metric.inc({ [label]: value }, count);
    });
  }

  gauge('fed_agent_active', '1 if this pod is active, 0 if it stands by.', () => stats.active);
  gauge('fed_agent_tunnel_up', '1 while this pod has a tunnel to the hub.', () => stats.tunnelUp);
  counter('fed_agent_reconnects_total', 'Tunnels opened in place of an earlier one.', [], (metric) =>
    metric.inc(stats.reconnects),
  );
  labelled('fed_agent_heartbeats_total', 'Heartbeats sent to the hub.', 'result', stats.heartbeats);
  labelled('fed_agent_tunnel_bytes_total', "Bytes in the tunnel's frames.", 'direction', stats.bytes);
  return registry;
}
