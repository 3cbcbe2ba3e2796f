import type { HubList, HubReplica } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { remedyFor } from '../../../shared/diagnose/remedy.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { askHub, openControlPlane } from '../../client/hub/control-plane.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { countOf } from '../../output/text.ts';
import type { HubsFlags } from './command.ts';

const header = ['NAME', 'STATE', 'VERSION', 'CLUSTERS', 'TUNNELS', 'MEMORY', 'STORED', 'STORE'];

export async function runHubs(flags: HubsFlags): Promise<Outcome> {
  await using plane = await openControlPlane(flags);
  const { items, unowned } = await askHub<HubList>(plane, '/hubs');
  if (flags.output) await printList(flags.output, items, { unowned });
  else await print(alignTable([header, ...items.map(rowOf)]));

  const problems = items.flatMap(({ name, problem }) => (problem ? `replica ${name}: ${problem}` : []));
  if (unowned > 0) problems.push(`no working owner for ${countOf(unowned, 'cluster')}`);
  const next = `If this lasts over 20s, check: kubectl get pods,leases -n ${hub.namespace}`;
  const findings = problems.map((problem, index): Finding => ({
    kind: 'unproven',
    message: index === problems.length - 1 ? `${problem}. ${next}` : problem,
  }));
  return { coverage: 'none', findings: [...findings, ...items.flatMap(storeFindings)] };
}

/** A replica that reports no store is neither healthy nor broken in that respect. */
function storeFindings({ name, state, store }: HubReplica): Finding[] {
  if (!store && state !== 'NoAnswer')
    return [{ kind: 'note', message: `replica ${name} is too old to have a store` }];
  if (!store?.problem) return [];
  const { reason, message } = store.problem;
  return [
    { kind: 'unproven', message: `replica ${name}: ${message}; ${remedyFor('hub', `Store${reason}`)}` },
  ];
}

const inMi = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)}Mi`;

function rowOf({ name, state, version, clusters, tunnels, memoryBytes, store }: HubReplica): string[] {
  const memory = memoryBytes === undefined ? undefined : inMi(memoryBytes);
  const stored = store && `${inMi(store.bytes)}/${inMi(store.limit)}`;
  const health = store && (store.problem?.reason ?? (store.isChecked ? 'Healthy' : 'Checking'));
  return [name, state, version, clusters, tunnels, memory, stored, health].map((cell) =>
    formatCell(`${cell ?? '<unknown>'}`),
  );
}
