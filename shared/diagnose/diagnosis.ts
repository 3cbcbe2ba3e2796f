import { type Check, checkIds, type Hop } from '../api/checks.ts';
import type { HealthState } from '../api/member-cluster.ts';
import type { Timers } from '../tunnel/timers.ts';

export interface ClusterDiagnosis {
  name: string;
  state: HealthState;
  /** When the cluster entered that state. */
  since?: string;
  /** Each ID appears at most once. With several agents, these checks are those of the healthiest, which queries use. */
  checks: Check[];
  /** Each active agent's own checks, where there are several. */
  nodes?: { name: string; checks: Check[] }[];
}

/** The hub's answer at `pluginPath/diagnose`. */
export interface FleetDiagnosis {
  clusters: ClusterDiagnosis[];
  /** The number of selected clusters that the user may not see. */
  hidden: number;
}

/** The timeout of each of an agent's checks, which run in parallel. It is capped, as a person is waiting. */
export function agentCheckTimeoutMs({ newConnectionTimeoutMs }: Timers): number {
  return Math.min(newConnectionTimeoutMs, 8000);
}

/** The hub answers within this time, which exceeds the sum of its deadlines for one cluster at any interval. */
export const hubAnswerMs = 45_000;

export function inOrder(checks: Check[]): Check[] {
  return checks.toSorted((a, b) => checkIds.indexOf(a.id) - checkIds.indexOf(b.id));
}

export function isFailure({ status }: Check): boolean {
  return status === 'fail';
}

/** The first failure on each hop, and then the warnings. The other failures follow from those. */
export function rootCauses(checks: Check[]): Check[] {
  const failures = checks.filter(isFailure);
  const roots = failures.filter((check) => failures.find(({ hop }) => hop === check.hop) === check);
  return [...roots, ...checks.filter(({ status }) => status === 'warn')];
}

const hopNames: Record<Hop, string> = {
  you: 'you',
  'control-plane': 'control plane',
  hub: 'hub',
  tunnel: 'tunnel',
  heartbeat: 'heartbeat',
  agent: 'agent',
  proxy: 'proxy',
  network: 'network',
  'api-server': 'API server',
};

const marks = { fail: '✗', warn: '!', pass: '✓', skip: '?' } as const;
const words = { fail: 'FAILED', warn: 'warning', pass: 'ok', skip: 'not checked' } as const;
const worstFirst = ['fail', 'warn', 'pass'] as const;

/** Renders the path, checks and root causes. The lines hold text from clusters: escape them before printing. */
export function renderDiagnosis({ name, state, checks }: ClusterDiagnosis, path: Hop[]): string[] {
  const idWidth = Math.max(...checks.map(({ id }) => id.length));
  const rows = checks.map(({ id, status, durationMs, reason, message }) => {
    const time = durationMs > 0 ? `${durationMs}ms` : '';
    const text = reason ? `${reason}: ${message}` : message;
    return `  ${words[status].padEnd(11)}  ${id.padEnd(idWidth)}  ${time.padStart(6)}  ${text}`;
  });
  const causes = rootCauses(checks).flatMap((check) => ['', headline(check), ...explain(check)]);
  return [
    state === 'Unknown' ? name : `${name}: ${state}`,
    '',
    ...drawPath(checks, path),
    '',
    ...rows,
    ...(causes.length > 0 ? causes : ['', 'No fault found.']),
  ];
}

export function headline({ status, hop, id, reason }: Check): string {
  return `${status === 'fail' ? 'Broken' : 'Warning'}: ${hopNames[hop]} (${id}, ${reason})`;
}

export function explain({ message, remedy }: Check): string[] {
  return [`  cause: ${message}`, `  next:  ${remedy}`];
}

function drawPath(checks: Check[], path: Hop[]): string[] {
  function label(hop: Hop): string {
    const worst = worstFirst.find((status) =>
      checks.some((check) => check.hop === hop && check.status === status),
    );
    return `${hopNames[hop]} ${marks[worst ?? 'skip']}`;
  }
  const line = (part: Hop[]): string => `  ${part.map(label).join(' ── ')}`;
  const tunnelAt = path.indexOf('tunnel');
  if (tunnelAt < 0) return [line(path)];
  const indent = ' '.repeat(Math.max(line(path.slice(0, tunnelAt)).length - 1, 0));
  return [line(path), `${indent}└─ ${label('heartbeat')} ─┘`];
}
