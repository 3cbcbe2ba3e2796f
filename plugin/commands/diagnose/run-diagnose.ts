import type { Hop } from '../../../shared/api/checks.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { escapeText, toInertJson } from '../../../shared/base/escape-text.ts';
import { type ClusterDiagnosis, isFailure, renderDiagnosis } from '../../../shared/diagnose/diagnosis.ts';
import { readSelection, splitNames } from '../../cli/flags.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { print } from '../../cli/terminal.ts';
import { outcomeOfList } from '../../client/fleet/clusters.ts';
import type { DiagnoseFlags } from './command.ts';
import { diagnoseFleet } from './diagnose-fleet.ts';
import { renderGroups } from './render-groups.ts';

export async function runDiagnose(given: DiagnoseFlags, names: string[]): Promise<Outcome> {
  const flags = withNames(given, names);
  const selection = readSelection(flags);
  const { clusters, hidden } = flags.contexts
    ? await (await import('./diagnose-contexts.ts')).diagnoseContexts(flags, selection)
    : await diagnoseFleet(flags, selection);

  // An empty list would pass a script's "no check failed".
  if (clusters.length + hidden === 0)
    throw new FedError(
      'NotFound',
      'the hub works, but no cluster has joined the fleet; add one with: kubectl fed join NAME',
    );
  const { coverage } = outcomeOfList({ items: clusters.map(({ name }) => ({ metadata: { name } })), hidden });
  if (clusters.length === 0) return { coverage };
  const [only] = clusters;
  if (flags.output === 'json') await print(`${toInertJson({ clusters, hidden })}\n`);
  else {
    const lines =
      only && clusters.length === 1 ? renderDiagnosis(only, pathOf(only, flags)) : renderGroups(clusters);
    await print(`${lines.map(escapeText).join('\n')}\n`);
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
    throw new FedError(
      'Usage',
      `both "${operands[0]}" and ${flag} choose the clusters; put all the names in ${flag}`,
    );
  }
  return { ...flags, clusters: splitNames(operands) };
}

function pathOf({ checks }: ClusterDiagnosis, { contexts }: DiagnoseFlags): Hop[] {
  if (!contexts) return ['you', 'control-plane', 'hub', 'tunnel', 'agent', 'api-server'];
  return checks.some(({ hop }) => hop === 'proxy')
    ? ['you', 'proxy', 'network', 'api-server']
    : ['you', 'network', 'api-server'];
}
