import { divideUp } from '../../../shared/kube/quantity.ts';
import type { Output } from '../../cli/results.ts';
import { clusterLabels, coverageOf } from '../../client/answer.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { indentJson } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import type { TopFlags } from './command.ts';
import { type Consumer, type Reading, sortByUsage, sumOf, type Usage } from './usage.ts';

type Look = Pick<TopFlags, 'sortBy' | 'allNamespaces' | 'containers' | 'sum' | 'noHeaders'>;

const unknown = '<unknown>';

// As in kubectl, CPU is rounded up, and memory and percentages are rounded down.
const millisOf = (nanos: bigint): bigint => divideUp(nanos, 10n ** 6n);
const bytesOf = (nanos: bigint): bigint => divideUp(nanos, 10n ** 9n);
const cpuCell = (usage?: Usage): string => (usage ? `${millisOf(usage.cpu)}m` : unknown);
const memoryCell = (usage?: Usage): string => (usage ? `${bytesOf(usage.memory) >> 20n}Mi` : unknown);

function shareCell(
  { usage, available }: Pick<Consumer, 'usage' | 'available'>,
  resource: keyof Usage,
): string {
  if (!usage || !available?.[resource]) return unknown;
  return `${(100n * millisOf(usage[resource])) / millisOf(available[resource])}%`;
}

export function renderTable(
  kind: 'pods' | 'nodes',
  { answer, consumers }: Reading,
  look: Look,
  clusterColumns: ClusterColumns,
): Output {
  if (consumers.length === 0) return [];
  const withNamespace = kind === 'pods' && look.allNamespaces;
  const labelOf = clusterLabels(answer);
  const names = [
    'CLUSTER',
    ...clusterColumns.headers,
    ...(withNamespace ? ['NAMESPACE'] : []),
    ...(look.containers ? ['POD'] : []),
    'NAME',
  ];
  const figures =
    kind === 'pods'
      ? ['CPU(cores)', 'MEMORY(bytes)']
      : ['CPU(cores)', 'CPU(%)', 'MEMORY(bytes)', 'MEMORY(%)'];
  const figuresOf = (part: Pick<Consumer, 'usage' | 'available'>): string[] =>
    kind === 'pods'
      ? [cpuCell(part.usage), memoryCell(part.usage)]
      : [cpuCell(part.usage), shareCell(part, 'cpu'), memoryCell(part.usage), shareCell(part, 'memory')];

  const rows = sortByUsage(consumers, look.sortBy).flatMap((consumer) => {
    const { cluster, namespace, name, containers = [] } = consumer;
    const lead = [
      formatCell(labelOf(cluster)),
      ...clusterColumns.cellsOf([cluster]),
      ...(withNamespace ? [formatCell(namespace)] : []),
      formatCell(name),
    ];
    if (!look.containers) return [[...lead, ...figuresOf(consumer)]];
    return sortByUsage(containers, look.sortBy).map((container) => [
      ...lead,
      formatCell(container.name),
      ...figuresOf(container),
    ]);
  });
  if (look.sum) {
    // A node that was not measured would pass for an idle one in the percentages.
    const measured = consumers.filter(({ usage }) => usage);
    const total = {
      usage: sumOf(measured),
      available: sumOf(measured.map(({ available }) => ({ usage: available }))),
    };
    const blanks = names.map(() => '');
    rows.push([...blanks, ...figures.map(() => '________')], [...blanks, ...figuresOf(total)]);
  }
  return alignTable([[...names, ...figures], ...rows], { noHeaders: look.noHeaders });
}

export function renderJson({ answer, consumers }: Reading, { sortBy }: Look): string {
  const exact = (usage?: Usage): object | undefined =>
    usage && { cpuNanocores: usage.cpu, memoryBytes: bytesOf(usage.memory) };
  const items = sortByUsage(consumers, sortBy).map(({ usage, available, containers, ...identity }) => ({
    ...identity,
    usage: exact(usage),
    available: exact(available),
    containers:
      containers &&
      sortByUsage(containers, sortBy).map((each) => ({ name: each.name, usage: exact(each.usage) })),
  }));
  return `${indentJson({ items, total: exact(sumOf(consumers)), coverage: coverageOf(answer) }, 0)}\n`;
}
