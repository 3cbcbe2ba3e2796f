/** Waits for the clusters themselves, by polling their health. */
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { servesData } from '../../../shared/api/member-cluster.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../shared/base/runtime.ts';
import { reasonOf } from '../../../shared/fleet/coverage.ts';
import {
  inProgress,
  type LiveObject,
  type Readiness,
  ready,
  textAt,
} from '../../../shared/kube/live-object.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import { findCluster } from '../../client/fleet/pins.ts';
import type { ClusterList, SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { isListRefusal, maxRefusals } from '../../client/hub/control-plane.ts';
import { listClusters } from '../../output/text.ts';
import { decide, type Standing, standingFrom, type Survey, unknownStanding } from './standing.ts';
import type { Task } from './task.ts';

/** The hub answers from memory, while polling a context costs its cluster two reads. */
const everyMs = { hub: 400, contexts: 800 };
const maxProbes = 32;

export function clusterReadiness({ status }: LiveObject): Readiness {
  const [state, message] = [textAt(status, 'state'), textAt(status, 'message')];
  return state === 'Ready' ? ready(state, 'it is Ready') : inProgress(state, `it is ${state}: ${message}`);
}

/** Without names it waits for every selected cluster. */
export async function waitForClusters(
  fleet: Pick<SelectedFleet, 'clusters' | 'get' | 'list' | 'namespace'>,
  names: string[],
  task: Task,
): Promise<Survey> {
  const { clock, goal, minClusters, isDirect } = task;
  const deadline = clock.now() + task.timeoutMs;
  /** A cluster that leaves the selection stays wanted. */
  const wanted = new Set(names);

  async function read(): Promise<Survey> {
    const list = await fleet.clusters({ brief: goal.text === '--for=ready' });
    const clusters = list.items.map((item) => ({ name: item.metadata.name, item }));
    const byName = new Map(clusters.map(({ name, item }) => [name, item]));
    if (names.length === 0) for (const name of byName.keys()) wanted.add(name);
    const found = [...wanted].map((name) => ({
      name,
      item: byName.get(name) ?? findCluster(clusters, name)?.item,
    }));
    const survey: Survey = {
      standings: found.map(({ name, item }) =>
        item ? standingOfCluster(item, task) : standingOfAbsent(name, list.hidden, task),
      ),
      hidden: names.length > 0 ? 0 : list.hidden,
      coverage: found.flatMap(({ item }) => (item ? { name: item.metadata.name, state: 'fresh' } : [])),
      findings: [],
    };
    if (isDirect || decide(survey, minClusters).result !== 'Satisfied') return survey;
    // The hub calls a cluster Ready for some seconds after its link has died.
    const standings = await pLimit(maxProbes).map(survey.standings, (standing) => {
      const isUp = servesData(byName.get(standing.name)?.status.state ?? 'Unknown');
      return standing.state === 'Satisfied' && isUp ? probe(standing) : standing;
    });
    return { ...survey, standings };
  }

  async function probe(standing: Standing): Promise<Standing> {
    using scope = new Scope().setDeadline(clock, task.silenceMs);
    try {
      const response = await fleet.get(standing.name, { path: '/version', signal: scope.signal });
      await text((await succeeded(response)).body);
      return standing;
    } catch (cause) {
      const error = FedError.from(cause);
      const message = `the hub calls it up, but a request failed: ${error.message}`;
      return unknownStanding({ name: standing.name, reason: reasonOf(error), message });
    }
  }

  let survey = await read();
  const unseen = names.filter((name) => !survey.coverage.some((cluster) => cluster.name === name));
  if (goal.isDeletion && unseen.length > 0 && !survey.standings.some(({ state }) => state === 'Unknown')) {
    const flaw = await findNamesake(fleet, unseen, task);
    if (flaw) return { ...survey, flaw };
    const line = `note: the fleet had no ${listClusters(unseen)} from the start; if that is a surprise, check the name`;
    task.report({ type: 'note', line });
  }
  for (let failures = 0, refusals = 0; ;) {
    const { result, isFinal } = decide(survey, minClusters);
    // More clusters may join a selection that is too small.
    const mayGrow = names.length === 0 && !isDirect && result === 'Unsatisfied';
    if ((isFinal && !mayGrow) || clock.now() >= deadline) return survey;
    task.onProgress(survey);
    await sleep(clock, Math.min(isDirect ? everyMs.contexts : everyMs.hub, deadline - clock.now()));
    try {
      survey = await read();
      [failures, refusals] = [0, 0];
    } catch (cause) {
      const { code, message } = FedError.from(cause);
      refusals = isListRefusal(cause) ? refusals + 1 : 0;
      if (code === 'Internal' || refusals >= maxRefusals) throw cause;
      if (failures++ === 0)
        task.report({ type: 'note', line: `warning: lost the connection to the hub; retrying: ${message}` });
      const coverage = [...wanted].map((name) => ({
        name,
        state: 'missing' as const,
        reason: 'HubUnreachable',
        message,
      }));
      survey = { ...survey, coverage, standings: coverage.map(unknownStanding) };
    }
  }
}

/** A name that was never in the fleet is absent at once, though the user may mean a `Cluster` of Cluster API or the like. */
async function findNamesake(
  fleet: Pick<SelectedFleet, 'list' | 'namespace'>,
  names: string[],
  { silenceMs: timeoutMs }: Task,
): Promise<string | undefined> {
  const targets = [{ resource: 'cluster', names }];
  const query = { targets, namespace: fleet.namespace, table: false, detail: 'identity', timeoutMs } as const;
  const answer = await fleet.list(query).catch((error: unknown) => {
    // The hub refuses to query a fleet that has no cluster for this user.
    if (!hasCode(error, 'Usage', 'Forbidden', 'NotFound')) throw error;
  });
  const holders = (answer?.clusters ?? []).flatMap(({ coverage: { name, items, reason } }) =>
    items > 0 || reason === 'Forbidden' ? name : [],
  );
  if (holders.length === 0) return undefined;
  return `"cluster" is also a resource in ${listClusters(holders)}, and the fleet had no ${listClusters(names)}; ${qualify}`;
}

export const qualify = 'for a resource of that name give its full one, such as clusters.cluster.x-k8s.io';

function standingOfCluster(cluster: ClusterList['items'][number], { goal }: Task): Standing {
  const standing = standingFrom(cluster.metadata.name, goal.check(cluster));
  const isInDoubt = cluster.status.state === 'Unknown' && standing.state !== 'Satisfied' && !goal.isDeletion;
  return isInDoubt ? { ...standing, state: 'Unknown' } : standing;
}

function standingOfAbsent(name: string, hidden: number, { goal, isDirect }: Task): Standing {
  if (hidden > 0)
    return unknownStanding({
      name,
      reason: 'Forbidden',
      message: 'it is not in the fleet, or you may not see it',
    });
  if (isDirect)
    return {
      name,
      state: 'Failed',
      reason: 'NotFound',
      message: 'it is not among --contexts, or repeats one of them',
    };
  return {
    name,
    state: goal.isDeletion ? 'Satisfied' : 'Waiting',
    reason: 'NotFound',
    message: 'it is not in the fleet',
  };
}
