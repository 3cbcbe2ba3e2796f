import { type Check, checkIds, type Hop } from '../api/checks.ts';
import type { HealthState } from '../api/member-cluster.ts';
import { escapeText } from '../base/escape-text.ts';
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

/** How a diagnosis is written. The plugin has a style for terminals. */
export interface Style {
  /** Makes inert text of a line, in which `text` may come from a cluster. */
  line(lead: string, text: string, status?: Check['status']): string;
  /** Marks our own words with the status that they tell of. */
  mark(label: string, status: Check['status']): string;
}

export const plainStyle: Style = { line: (lead, text) => escapeText(lead + text), mark: (label) => label };

/** Renders the path, checks and root causes as inert lines. */
export function renderDiagnosis(
  { name, state, checks }: ClusterDiagnosis,
  path: Hop[],
  style = plainStyle,
): string[] {
  const idWidth = Math.max(...checks.map(({ id }) => id.length));
  const rows = checks.map(({ id, status, durationMs, reason, message }) => {
    const time = durationMs > 0 ? `${durationMs}ms` : '';
    const lead = `  ${words[status].padEnd(11)}  ${id.padEnd(idWidth)}  ${time.padStart(6)}  `;
    return style.line(lead, reason ? `${reason}: ${message}` : message, status);
  });
  const causes = rootCauses(checks).flatMap((check) => [
    '',
    style.line(headline(check), '', check.status),
    ...explain(check, style),
  ]);
  return [
    style.line('', state === 'Unknown' ? name : `${name}: ${state}`),
    '',
    ...drawPath(checks, path, style),
    '',
    ...rows,
    ...(causes.length > 0 ? causes : ['', style.mark('No fault found.', 'pass')]),
  ];
}

export function headline({ status, hop, id, reason }: Check): string {
  return `${status === 'fail' ? 'Broken' : 'Warning'}: ${hopNames[hop]} (${id}, ${reason})`;
}

export function explain({ message, remedy }: Check, style: Style): string[] {
  return [style.line('  cause: ', message), style.line('  next:  ', `${remedy}`)];
}

function drawPath(checks: Check[], path: Hop[], style: Style): string[] {
  function label(hop: Hop, as = style): string {
    const worst =
      worstFirst.find((status) => checks.some((check) => check.hop === hop && check.status === status)) ??
      'skip';
    return as.mark(`${hopNames[hop]} ${marks[worst]}`, worst);
  }
  const line = (part: Hop[], as = style): string => `  ${part.map((hop) => label(hop, as)).join(' ── ')}`;
  const tunnelAt = path.indexOf('tunnel');
  if (tunnelAt < 0) return [line(path)];
  const indent = ' '.repeat(Math.max(line(path.slice(0, tunnelAt), plainStyle).length - 1, 0));
  return [line(path), `${indent}└─ ${label('heartbeat')} ─┘`];
}
