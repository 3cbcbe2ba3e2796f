import type { Check, Hop } from '../../../shared/api/checks.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { escapeText, toInertJson } from '../../../shared/base/escape-text.ts';
import {
  type ClusterDiagnosis,
  explain,
  headline,
  isFailure,
  renderDiagnosis,
  rootCauses,
  type Style,
} from '../../../shared/diagnose/diagnosis.ts';
import { readSelection, refuse, splitNames } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { hang, paint, type Screen, screenOf } from '../../cli/screen.ts';
import { outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { groupBy } from '../../output/coverage.ts';
import { countOf } from '../../output/text.ts';
import type { DiagnoseFlags } from './command.ts';
import { diagnoseFleet, type Diagnoses } from './fleet.ts';

export async function runDiagnose(given: DiagnoseFlags, names: string[]): Promise<Outcome> {
  const flags = withNames(given, names);
  const selection = readSelection(flags);
  const { clusters, hidden, isUnreached }: Diagnoses = flags.contexts
    ? await (await import('./contexts.ts')).diagnoseContexts(flags, selection)
    : await diagnoseFleet(flags, selection);

  // A script would take an empty list to mean that no check failed.
  if (clusters.length + hidden === 0)
    throw new FedError(
      'NotFound',
      'the hub works, but no cluster has joined the fleet; add one with: kubectl fed join NAME',
    );
  const { coverage } = outcomeOfList({ items: clusters.map(({ name }) => ({ metadata: { name } })), hidden });
  const [first] = clusters;
  if (!first) return { coverage };
  if (flags.output === 'json') await print(`${toInertJson({ clusters, hidden })}\n`);
  else {
    const style = styleFor(screenOf());
    const one = isUnreached ? { ...first, name: 'The way to the hub (no cluster could be checked)' } : first;
    const lines =
      clusters.length > 1 && !isUnreached
        ? renderGroups(clusters, style)
        : renderDiagnosis(one, pathOf(first, flags), style);
    await print(`${lines.join('\n')}\n`);
  }

  const checks = clusters.flatMap((cluster) => cluster.checks);
  if (checks.some(isFailure)) return { coverage, findings: [{ kind: 'false' }] };
  const isPartial = checks.some(({ reason }) => reason === 'NotExamined' || reason === 'HeartbeatFarOff');
  return { coverage, findings: isPartial ? [{ kind: 'unproven' }] : [] };
}

function withNames(flags: DiagnoseFlags, operands: string[]): DiagnoseFlags {
  if (operands.length === 0) return flags;
  if (flags.clusters || flags.contexts) {
    const flag = flags.clusters ? '--clusters' : '--contexts';
    refuse(`both "${operands[0]}" and ${flag} choose the clusters; put all the names in ${flag}`);
  }
  return { ...flags, clusters: splitNames(operands) };
}

function pathOf({ checks }: ClusterDiagnosis, { contexts }: DiagnoseFlags): Hop[] {
  if (!contexts) return ['you', 'control-plane', 'hub', 'tunnel', 'agent', 'api-server'];
  return checks.some(({ hop }) => hop === 'proxy')
    ? ['you', 'proxy', 'network', 'api-server']
    : ['you', 'network', 'api-server'];
}

const tones = { fail: 'bad', warn: 'warning', pass: 'good', skip: 'faint' } as const;

export function styleFor(screen: Screen): Style {
  return {
    line(lead, text, status) {
      const inert = escapeText(lead);
      const lines = hang(inert, escapeText(text), screen.width).join('\n');
      return paint(inert, status && tones[status], screen) + lines.slice(inert.length);
    },
    mark: (label, status) => paint(label, tones[status], screen),
  };
}

const maxNames = 12;

interface Group {
  cause: Check;
  clusters: ClusterDiagnosis[];
}

export function renderGroups(clusters: ClusterDiagnosis[], style = styleFor(screenOf())): string[] {
  const faults = clusters.flatMap((cluster) =>
    rootCauses(cluster.checks).map((cause) => ({ cause, cluster })),
  );
  const groups = groupBy(faults, ({ cause }) => headline(cause)).map((same): Group => ({
    cause: same[0].cause,
    clusters: same.map(({ cluster }) => cluster),
  }));
  groups.sort(
    (a, b) =>
      Number(isFailure(b.cause)) - Number(isFailure(a.cause)) || b.clusters.length - a.clusters.length,
  );
  const broken = clusters.filter(({ checks }) => checks.some(isFailure)).length;
  const sound = clusters.filter(({ checks }) => rootCauses(checks).length === 0).length;
  const counts = `${broken} broken, ${clusters.length - broken - sound} with warnings, ${sound} with no fault`;
  const more = groups.length > 0 ? ' For every check of one: kubectl fed diagnose NAME' : '';
  const tally = style.line('', `${countOf(clusters.length, 'cluster')}: ${counts}.${more}`);
  return [...groups.flatMap((group) => renderGroup(group, style)), tally];
}

function renderGroup(group: Group, style: Style): string[] {
  const { cause, clusters } = group;
  const names = clusters.slice(0, maxNames).map(({ name }) => name);
  const rest = clusters.length > maxNames ? `, and ${clusters.length - maxNames} more` : '';
  const example = clusters.length > 1 ? { ...cause, message: `${cause.message} (in ${names[0]})` } : cause;
  return [
    style.line(headline(cause), '', cause.status),
    style.line('  ', `${summarize(group)}: ${names.join(', ')}${rest}`),
    ...explain(example, style),
    '',
  ];
}

/** Says when clusters failed at the same time, which points to a shared cause. */
function summarize({ cause, clusters }: Group): string {
  const count = countOf(clusters.length, 'cluster');
  const [state, ...otherStates] = new Set(clusters.map((cluster) => cluster.state));
  const times = clusters.flatMap(({ since }) => (since ? Date.parse(since) : []));
  if (!isFailure(cause) || times.length < 2 || otherStates.length > 0 || state === 'Ready') return count;
  const within = `within ${formatAge(Math.max(Math.max(...times) - Math.min(...times), 1000))}`;
  if (state !== 'TunnelDown' || cause.hop !== 'tunnel') return `${count} became ${state} ${within}`;
  const beating = clusters.every(({ checks }) =>
    checks.some(({ id, status }) => id === 'heartbeat' && status === 'pass'),
  );
  return `${count} lost their tunnels ${within}${beating ? ', heartbeats alive' : ''}`;
}
