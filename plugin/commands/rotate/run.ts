/** Needs only the control plane's API server. A request is stored there, and the hub carries it out whenever it can. */
import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { isCloned, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { fieldManager, hub } from '../../../shared/api/names.ts';
import {
  type Authority,
  authorityOf,
  hasRequest,
  isRotating,
  type RotationRecord,
} from '../../../shared/api/rotation.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { sleep, systemClock } from '../../../shared/base/runtime.ts';
import { selectClusters } from '../../../shared/fleet/selection.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { decodeSecret, encodeSecret } from '../../../shared/kube/secrets.ts';
import { parseWaitLimit, refuse, splitNames } from '../../cli/input.ts';
import { type Finding, type Outcome, print, report } from '../../cli/results.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { groupBy } from '../../output/coverage.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { countOf, listSome } from '../../output/text.ts';
import { toneOfState } from '../../output/tones.ts';
import { rotateActions, type RotateFlags } from './command.ts';
import { findingsOf, judge, type Member, type Progress, type Subject } from './progress.ts';

/** Each look lists the whole fleet, so a large one is looked at less often. */
const pauseMs = (clusters: number): number => 500 + 5 * clusters;
const writesAtOnce = 8;

const subjects = { ca: 'ca', retire: 'ca', keys: 'keys', status: 'all' } satisfies Record<string, Subject>;

interface Stored {
  authority: Authority;
  members: Member[];
}

export async function runRotate(flags: RotateFlags, [word, ...operands]: string[]): Promise<Outcome> {
  const action = rotateActions.find((known) => known === word);
  if (!action)
    refuse(`rotate takes ca, keys, retire or status, not "${word}"; see: kubectl fed rotate --help`);
  const subject = subjects[action];
  if (subject === 'ca' && operands.length > 0)
    refuse(`rotate ${action} takes no cluster, as the whole fleet has one CA`);
  if (flags.hold && action !== 'ca') refuse('--hold goes only with rotate ca');
  if (flags.wait === false && action !== 'status')
    refuse(`rotate ${action} always waits; shorten that with --timeout`);
  const names = splitNames(operands);
  const deadline = systemClock.now() + parseWaitLimit(flags.timeout);
  await using plane = await openControlPlane(flags);

  let stored = await readStored(plane, names);
  const skipped: Finding[] = [];
  if (action === 'ca') await requestRoot(plane, flags.hold ? 'hold' : 'acknowledged');
  if (action === 'retire') await requestRetirement(plane, stored.authority);
  if (action === 'keys') skipped.push(...(await requestKeys(plane, stored.members)));
  if (action !== 'status') stored = await readStored(plane, names);

  let progress = judge(stored.authority, stored.members, subject);
  const shouldWait = (): boolean =>
    flags.wait ? progress.isRequested && !progress.complete : action !== 'status' && progress.isMoving;
  while (shouldWait() && systemClock.now() < deadline) {
    await sleep(systemClock, Math.min(pauseMs(stored.members.length), deadline - systemClock.now()));
    stored = await readStored(plane, names);
    progress = judge(stored.authority, stored.members, subject);
  }
  await printProgress({ ...progress, complete: progress.complete && skipped.length === 0 }, flags.output);
  // A cluster that was skipped may still show an earlier rotation, which is no success of this one.
  const findings = progress.complete && skipped.length > 0 ? [] : findingsOf(progress);
  if (action !== 'status' || flags.wait) findings.push(...remindersOf(progress));
  return { coverage: 'none', findings: [...findings, ...skipped] };
}

async function readStored({ client, context }: ControlPlane, names: string[]): Promise<Stored> {
  // One list shows the CA and the acknowledgements at the same moment.
  const { items } = await client.resource(builtIn.secrets, hub.namespace).listAll();
  const secrets = new Map(items.map((secret) => [secret.metadata.name, secret]));
  const ca = secrets.get(hub.ca);
  if (!ca) {
    throw new FedError(
      'HubNotInstalled',
      `no hub has started in context "${context}"; choose the control plane with --context, or run: kubectl fed init`,
    );
  }
  const { items: clusters } = await client.resource(memberClusterType).listAll();
  const members = clusters.flatMap((cluster) => {
    const secret = secrets.get(hub.enrolment(cluster.metadata.name));
    return cluster.metadata.deletionTimestamp
      ? []
      : { cluster, enrolment: secret ? decodeSecret(secret) : {} };
  });
  return {
    authority: authorityOf(decodeSecret(ca)),
    members: names.length > 0 ? select(members, names) : members,
  };
}

function select(members: Member[], include: string[]): Member[] {
  const byName = new Map(members.map((member) => [member.cluster.metadata.name, member]));
  const fleet = new Map([...byName.keys()].map((name) => [name, undefined]));
  return selectClusters(fleet, { include }).map(
    ({ name }) => byName.get(name) ?? refuse(`there is no cluster ${name}; see: kubectl fed clusters`),
  );
}

function newRequestId(): string {
  return randomBytes(6).toString('hex');
}

async function store(
  { client }: ControlPlane,
  name: string,
  fields: Pick<Authority, 'requested' | 'retire'> | Pick<RotationRecord, 'keyRequested'>,
): Promise<void> {
  const secrets = client.resource(builtIn.secrets, hub.namespace);
  await secrets.patch(name, { data: encodeSecret(fields) }, { fieldManager });
}

async function requestRoot(plane: ControlPlane, retire: Authority['retire']): Promise<void> {
  await store(plane, hub.ca, { requested: newRequestId(), retire });
  report('Asked the hub for a new CA. That goes on if you stop this command; see: kubectl fed rotate status');
}

async function requestRetirement(plane: ControlPlane, authority: Authority): Promise<void> {
  if (!hasRequest(authority) && !isRotating(authority))
    throw new FedError(
      'Conflict',
      'no rotation of the CA is under way; begin one with: kubectl fed rotate ca',
    );
  await store(plane, hub.ca, { retire: 'now' });
  report('Asked the hub to retire the old root, and to wait for no cluster.');
}

/** Returns a finding for the clusters that cannot be asked. */
async function requestKeys(plane: ControlPlane, members: Member[]): Promise<Finding[]> {
  if (members.length === 0) refuse('no cluster has joined the fleet; add one with: kubectl fed join NAME');
  const obstacleOf = ({ cluster, enrolment }: Member): string | undefined => {
    if (!enrolment.publicKey) return 'no agent has joined; see: kubectl fed diagnose NAME';
    // Whichever copy answered first would lock the other out.
    return isCloned(cluster.status) ? 'two clusters hold the key; see: kubectl fed diagnose NAME' : undefined;
  };
  const findings: Finding[] = [];
  const keyRequested = newRequestId();
  for (const group of groupBy(members, obstacleOf)) {
    const obstacle = obstacleOf(group[0]);
    const names = group.map(({ cluster }) => cluster.metadata.name);
    if (obstacle) {
      findings.push({
        kind: 'unproven',
        message: `no new key was requested of ${listSome(names)}: ${obstacle}`,
      });
      continue;
    }
    await pLimit(writesAtOnce).map(names, (name) => store(plane, hub.enrolment(name), { keyRequested }));
    report(
      `Asked ${countOf(names.length, 'cluster')} for a new key. That goes on if you stop this command; see: kubectl fed rotate status`,
    );
  }
  return findings;
}

async function printProgress(
  { phase, clusters, complete }: Progress,
  output?: 'json' | 'yaml',
): Promise<void> {
  if (output) return await printList(output, clusters, { rotation: { complete, caPhase: phase ?? 'None' } });
  if (clusters.length === 0) return;
  const rows = clusters.map(({ name, ca = '-', key = '-', reason }) =>
    [name, ca, key, reason].map(formatCell),
  );
  const tones = { CA: toneOfState, KEY: toneOfState };
  await print(alignTable([['NAME', 'CA', 'KEY', 'REASON'], ...rows], { tones }));
}

function remindersOf({ phase, isRequested, complete }: Progress): Finding[] {
  const when = complete ? 'now' : 'now, and once more when kubectl fed rotate status exits 0';
  const messages = [
    isRequested &&
      `back up ${hub.namespace} again ${when}: agents that have caught up do not work with an older backup`,
    phase &&
      `where Git, Helm values or an ingress hold the hub's CA, copy it again from ConfigMap ${hub.namespace}/${hub.ca}`,
  ];
  return messages.flatMap((message) => (message ? { kind: 'note', message } : []));
}
