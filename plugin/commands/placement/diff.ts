/** `apply --diff` never takes a cluster that was not asked to be unchanged. */
import pLimit from 'p-limit';
import {
  holdersOf,
  isPaused,
  type Manifest,
  type Placement,
  placementLabel,
} from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { escapeText } from '../../../shared/base/escape-text.ts';
import type { Transport } from '../../../shared/kube/transport.ts';
import { dropAllocated } from '../../../shared/placement/drop-allocated.ts';
import { isOwnMark, marksOf } from '../../../shared/placement/render.ts';
import type { Schedule } from '../../../shared/placement/schedule.ts';
import { groupKindOf, identityOf, isClaim, keyOf, runsOnce } from '../../../shared/placement/workloads.ts';
import { type ClusterState, type Finding, type Outcome, print } from '../../cli/results.ts';
import { isReachable, type LiveFleet, outageOf } from '../../client/live-fleet.ts';
import { groupBy } from '../../output/coverage.ts';
import { diffLines, paintDiff } from '../../output/line-diff.ts';
import { countOf } from '../../output/text.ts';
import { formatYaml } from '../../output/yaml.ts';
import { MemberProxy } from './member-proxy.ts';
import type { Proposal } from './member-validator.ts';
import { countFresh, describePause, missingOf, unproven, withNoHub } from './outcome.ts';
import { concurrentClusters, handOversOf, uncheckedIn, type Validation } from './validate.ts';

export interface Preview extends Proposal {
  live: LiveFleet;
  hidden: number;
  schedule: Schedule;
  validations: Validation[];
}

/** Where one object changes: in a cluster, or in the Placement. An absent side is a creation or a deletion. */
interface Change {
  place: string;
  key: string;
  before?: object;
  after?: object;
}

export async function diffPlacement(hub: Transport, preview: Preview): Promise<Outcome> {
  const { wanted, stored, live, schedule, validations } = preview;
  const names = [
    ...new Set([...schedule.binding, ...holdersOf(stored?.status)].map(({ name }) => name)),
  ].sort();
  const prunes: Change[][] = [];
  const states = await pLimit(concurrentClusters).map(names, async (name, index): Promise<ClusterState> => {
    if (live instanceof FedError || !isReachable(name, live)) {
      const unseen = { reason: 'NotInFleet', message: 'it is not in the fleet, or is hidden from you' };
      return { name, state: 'missing', ...(outageOf(name, live) ?? unseen) };
    }
    const validation = validations.find(({ cluster }) => cluster === name);
    const api = validation?.api ?? new MemberProxy(hub, name, wanted.metadata.namespace ?? '');
    let failure = validation?.failure;
    try {
      prunes[index] = await findPrunes(api, name, preview);
    } catch (error) {
      failure ??= FedError.from(error);
    }
    return failure ? uncheckedIn(name, failure) : { name, state: 'fresh' };
  });

  const inMembers = diffsOf([...validations.flatMap((each) => writesOf(each, wanted)), ...prunes.flat()]);
  const shown = new Set(inMembers.map(({ key }) => key));
  const inPlacement = diffsOf(specChanges(preview).filter(({ key }) => !shown.has(key)));
  const diffs = [...inPlacement, ...inMembers];
  await print(diffs.map(({ text }) => paintDiff(text)));

  const findings = findingsOf(preview);
  if (diffs.length > 0) findings.push({ kind: 'false' });
  if (live instanceof FedError)
    return { coverage: 'none', findings: [...withNoHub(live).findings, ...findings] };
  const all = [...states, ...missingOf(schedule.unplaced).filter(({ name }) => !names.includes(name))];
  const summary = `the diff covers ${countFresh(all)}`;
  return { coverage: { clusters: all, hidden: 0, action: 'place', summary }, findings };
}

function findingsOf({ wanted, stored, hidden, schedule, validations }: Preview): Finding[] {
  const findings = unproven(
    ...handOversOf(validations, wanted.spec.manifests),
    schedule.reason !== 'Scheduled' && `it would not be placed as asked: ${schedule.message}`,
    hidden > 0 &&
      !wanted.spec.clusters?.names?.length &&
      `the diff leaves out ${countOf(hidden, 'cluster')} that you may not see`,
  );
  if (stored && isPaused(stored)) findings.push({ kind: 'note', message: describePause(stored) });
  return findings;
}

/** The changes to the Placement itself. A stored manifest may change even if no member that was asked would. */
function specChanges({ wanted, stored }: Preview): Change[] {
  const place = `placement/${wanted.metadata.name}`;
  const settingsOf = ({ spec }: Placement): object => ({ spec: { ...spec, manifests: undefined } });
  const changes = new Map<string, Change>();
  for (const before of stored?.spec.manifests ?? [])
    changes.set(identityOf(before), { place, key: keyOf(before), before });
  for (const after of wanted.spec.manifests)
    changes.set(identityOf(after), { ...changes.get(identityOf(after)), place, key: keyOf(after), after });
  return [
    { place, key: '', before: stored && settingsOf(stored), after: settingsOf(wanted) },
    ...changes.values(),
  ];
}

function writesOf({ cluster, decisions }: Validation, { spec }: Placement): Change[] {
  return spec.manifests.flatMap((manifest, index) => {
    const decision = decisions[index];
    if (decision?.type !== 'passed') return [];
    const [before, after] = [decision.before, decision.after].map((each) => each && contentOf(each));
    return { place: cluster, key: keyOf(manifest), before, after };
  });
}

/** The Placement's copies that the member would lose. The hub never deletes a claim. */
async function findPrunes(api: MemberProxy, cluster: string, preview: Preview): Promise<Change[]> {
  const { stored, wanted, schedule } = preview;
  if (!stored) return [];
  const { uid = '' } = stored.metadata;
  const isBound = schedule.binding.some(({ name }) => name === cluster);
  const kept = new Set(isBound ? wanted.spec.manifests.map(identityOf) : []);
  const types = [...(stored.status?.kinds ?? []), ...stored.spec.manifests].filter((type) => !isClaim(type));
  const copies: Manifest[] = [];
  for (const type of new Map(types.map((each) => [groupKindOf(each), each])).values())
    copies.push(...(await api.list(type, `${placementLabel}=${uid}`)));
  return copies
    .filter((copy) => marksOf(copy).owner === uid && !kept.has(identityOf(copy)))
    .map((copy) => ({ place: cluster, key: keyOf(copy), before: contentOf(dropAllocated(copy)) }));
}

/** The object without the server's bookkeeping, the Placement's marks, and the selector that each run of a Job gets. */
function contentOf(object: Manifest): object {
  const { metadata, ...content } = runsOnce(object) ? dropAllocated(object) : object;
  const unmarked = (map: Record<string, string> = {}): object | undefined => {
    const entries = Object.entries(map).filter(([key]) => !isOwnMark(key));
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  const { name, labels, annotations } = metadata;
  const own = { name, labels: unmarked(labels), annotations: unmarked(annotations) };
  return { ...content, status: undefined, metadata: own };
}

/** Unified diffs. The places in which an object changes alike share one. */
function diffsOf(changes: Change[]): { key: string; text: string }[] {
  const real = changes.map((change) => ({ ...change, hunks: hunksOf(change) })).filter(({ hunks }) => hunks);
  // A field that one cluster has elsewhere in the object moves the line numbers, and changes nothing else.
  return groupBy(real, ({ key, hunks }) => `${key}\n${hunks.replaceAll(/^@@.*/gm, '@@')}`).map((same) => {
    const [{ key, before, after, hunks }] = same;
    const title = escapeText([key, same.map(({ place }) => place).join(', ')].filter(Boolean).join(' in '));
    const text = `--- ${title}${before ? '' : ' (absent)'}\n+++ ${title}${after ? '' : ' (deleted)'}\n${hunks}`;
    return { key, text };
  });
}

function hunksOf({ before, after }: Change): string {
  const [old = '', next = ''] = [before, after].map((each) => each && formatYaml(each));
  return diffLines(old, next)
    .map((line) => `${line}\n`)
    .join('');
}
