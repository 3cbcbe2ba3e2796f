/**
 * Checks the product's promises from outside: it asks the replicas' API as a user does, and watches the stored status.
 * The faults tell it what is really wrong with each member. It knows nothing of how the hub reaches its verdicts.
 */
import { pluginPath } from '../../shared/api/endpoints.ts';
import {
  type LiveClusterList,
  type MemberClusterStatus,
  servesData,
} from '../../shared/api/member-cluster.ts';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { decodeRecords } from '../../shared/base/byte-streams.ts';
import { Scope, systemClock } from '../../shared/base/runtime.ts';
import { type ClusterAnswer, collectAnswer, type FleetEvent } from '../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import { succeeded } from '../../shared/kube/transport.ts';
import { unpackPage } from '../../shared/member/page.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import { apiPort, type Fleet, type Member, podNames, wait } from './fleet.ts';
import { maxLatencyMs } from './network.ts';
import { toSimulatedMs, type World } from './platform.ts';
import type { Random } from './random.ts';

const { detectionMs, maxBackoffMs } = timersFor(defaultIntervalMs);
/** The detection time, and the time in which a verdict reaches every replica, or its owner's silence shows. */
const readyLimitMs = detectionMs + 1500;
/** After a member's fault has ended, its agent may sit out a backoff, and the hub may still be detecting the fault. */
export const recoveryMs = detectionMs + maxBackoffMs;
/** The stored status has a writer again this soon after the hub's own faults have ended. */
const storedAgainMs = 20_000;
const settleLimitMs = 30_000;

const downStates = ['Offline', 'TunnelDown', 'APIServerDown'];
const query: FleetQuery = {
  targets: [{ resource: 'pods', names: [] }],
  table: false,
  detail: 'metadata',
  timeoutMs: 5000,
  maxStaleMs: 3_600_000,
};

/** A member that is `impaired` can perhaps be read, but the hub may fairly blame it. The others cannot be read. */
type Harm = 'impaired' | 'unreachable' | 'apiServerDown';

interface Trouble {
  /** Without one, the trouble is the hub's or the control plane's. */
  member: Member | undefined;
  harm: Harm;
  from: number;
  until: number;
}

export class Judge {
  /** During a planned change, every cluster must stay Ready and every read must be whole. */
  isPlanned = false;
  readonly counts = { statuses: 0, freshAnswers: 0, downVerdicts: 0, longestSettleMs: 0 };
  readonly #world: World;
  readonly #fleet: Fleet;
  readonly #fail: (message: string) => void;
  readonly #troubles: Trouble[] = [];
  readonly #clients = new Map<string, ApiClient>();
  readonly #stored = new Map<string, MemberClusterStatus | undefined>();

  constructor(world: World, fleet: Fleet, fail: (message: string) => void) {
    this.#world = world;
    this.#fleet = fleet;
    this.#fail = fail;
    fleet.controlPlane.collection('memberclusters').watchers.add((_, { metadata, status }) => {
      this.#stored.set(metadata.name, status);
      if (status) this.#checkBlame('the stored status', this.#member(metadata.name), status);
    });
  }

  /** Returns the function that ends the trouble. */
  note(member: Member | undefined, harm: Harm = 'impaired') {
    const trouble = { member, harm, from: this.#now, until: Infinity };
    this.#troubles.push(trouble);
    return () => void (trouble.until = this.#now);
  }

  /** Keeps asking the replicas that are in the Service. It never ends. */
  async observe(random: Random) {
    for (let round = 0; ; round++) {
      await wait(random.between(100, 1400));
      this.#checkStored();
      this.ask(random, round % (this.isPlanned ? 2 : 8) === 0 ? 'read' : 'statuses');
    }
  }

  /** Sends one request to a replica in the Service, and checks its answer whenever that comes. */
  ask(random: Random, kind: 'read' | 'statuses') {
    const host = random.pick([...this.#fleet.endpoints]);
    const { isPlanned } = this;
    if (!host) return;
    (kind === 'read' ? this.#read(host) : this.#statuses(host)).catch((error) => {
      if (isPlanned && this.isPlanned)
        this.#fail(`a planned change failed a request to ${host}: ${error.message}`);
    });
  }

  /** Resolves once every replica and the stored status tell the truth of every cluster. Call it when faults have ended. */
  async settle() {
    const startedAt = this.#now;
    for (let flaw; (flaw = await this.#findFlaw().catch((error) => error.message)); await wait(1000)) {
      if (this.#now - startedAt > settleLimitMs)
        return this.#fail(`not settled ${settleLimitMs / 1000} s after the faults: ${flaw}`);
    }
    this.counts.longestSettleMs = Math.max(this.counts.longestSettleMs, this.#now - startedAt);
    this.#world.trace('SETTLED', 'every replica and the stored status tell the truth');
  }

  get #now() {
    return this.#world.scheduler.now;
  }

  #member(name: string) {
    return this.#fleet.members.find((member) => member.name === name)!;
  }

  /** For how long the member had been down at that time, if it still is. */
  #downMs(member: Member, at = this.#now) {
    const isOpen = (one: Trouble) =>
      one.member === member && one.harm !== 'impaired' && one.until === Infinity;
    const trouble = this.#troubles.find(isOpen);
    if (!trouble) return undefined;
    // A link that heals just after the member went down delivers what it held, and no hub can tell that this is old.
    const heldUntil = this.#world.network.releases
      .filter(
        ({ client, heldSince }) =>
          client.startsWith(`${member.name}-`) && heldSince <= trouble.from + maxLatencyMs,
      )
      .map((release) => release.at)
      .filter((until) => until < trouble.from + detectionMs);
    return at - Math.max(trouble.from, ...heldUntil);
  }

  async #findFlaw() {
    const { hubs, members, endpoints } = this.#fleet;
    const flawIn = (source: string, member: Member, status: MemberClusterStatus | undefined) => {
      const isDown = this.#downMs(member) !== undefined;
      if (!status || !(isDown ? downStates : ['Ready']).includes(status.state))
        return `${source} shows ${member.name}, which is ${isDown ? 'down' : 'healthy'}, as ${describe(status)}`;
      const isOwned = hubs.some(({ host }) => host === status.owner);
      if (!isOwned || status.owner !== this.#stored.get(member.name)?.owner)
        return `${member.name} has no owner: ${source} names ${status.owner}`;
    };
    const flaws = members.map((member) => flawIn('the stored status', member, this.#stored.get(member.name)));
    for (const { host } of hubs) {
      if (flaws.some(Boolean)) break;
      if (!endpoints.has(host)) return `${host} is not ready`;
      for (const { metadata, status } of await this.#statuses(host))
        flaws.push(flawIn(host, this.#member(metadata.name), status));
    }
    for (const { host } of hubs) {
      if (flaws.some(Boolean)) break;
      for (const { coverage } of await this.#read(host)) {
        if (coverage.state !== 'fresh' && this.#downMs(this.#member(coverage.name)) === undefined)
          return `${host} cannot read ${coverage.name}: ${coverage.message}`;
      }
    }
    return flaws.find(Boolean);
  }

  #client(host: string) {
    const credentials = async () => ({ headers: { user: 'sre' } });
    if (!this.#clients.has(host))
      this.#clients.set(
        host,
        new ApiClient({ server: new URL(`https://${host}:${apiPort}`), credentials }, 30_000),
      );
    return this.#clients.get(host)!;
  }

  async #statuses(host: string) {
    const askedAt = this.#now;
    const { items } = await this.#client(host).json<LiveClusterList>({ path: `${pluginPath}/clusters` });
    this.#checkCount(host, items.length);
    for (const { metadata, status } of items) {
      const member = this.#member(metadata.name);
      this.counts.statuses++;
      this.#checkBlame(host, member, status);
      this.#checkReady(host, member, status, askedAt);
    }
    return items;
  }

  async #read(host: string) {
    const { members } = this.#fleet;
    const { isPlanned } = this;
    // Whatever was read or remembered before this moment is now wrong.
    for (const member of members) this.#fleet.write(member);
    const oldest = new Map(members.map(({ name, generation }) => [name, generation]));
    using scope = new Scope().setDeadline(systemClock, 30_000);
    const request = {
      path: `${pluginPath}/list`,
      query: { query: JSON.stringify(query) },
      signal: scope.signal,
    };
    const { body } = await succeeded(await this.#client(host).request(request));
    const { clusters } = await collectAnswer(decodeRecords(body) as AsyncIterable<FleetEvent>);
    this.#checkCount(host, clusters.length);
    for (const answer of clusters) {
      const { name, state, message } = answer.coverage;
      if (state === 'fresh') this.#checkFresh(host, answer, oldest.get(name)!);
      else if (isPlanned && this.isPlanned)
        this.#fail(`a planned change failed a read of ${name} on ${host}: ${message}`);
    }
    return clusters;
  }

  #checkCount(host: string, count: number) {
    if (count !== this.#fleet.members.length)
      this.#fail(`wrong answer: ${host} accounts for ${count} clusters`);
  }

  /** A fresh answer is exactly what the member held at one instant after the request was sent. */
  #checkFresh(host: string, { coverage: { name }, parts }: ClusterAnswer, oldest: number) {
    this.counts.freshAnswers++;
    const pods = parts.flatMap(({ pages }) => pages.flatMap((page) => unpackPage(page).rows));
    const got = pods.map(
      ({ object: { metadata } }) =>
        `${metadata.labels?.cluster}/${metadata.name}@${metadata.labels?.generation}`,
    );
    const generation = Math.max(Number(pods[0]?.object.metadata.labels?.generation ?? 0), oldest);
    const expected = podNames.map((pod) => `${name}/${pod}@${generation}`);
    if (got.join() !== expected.join())
      this.#fail(`wrong fresh answer from ${host}: [${got.join()}], not [${expected.join()}]`);
  }

  #checkBlame(source: string, member: Member, status: MemberClusterStatus) {
    if (this.isPlanned && status.state !== 'Ready')
      this.#fail(`a planned change altered a state: ${source} shows ${member.name} as ${describe(status)}`);
    if (![...downStates, 'Degraded'].includes(status.state)) return;
    this.counts.downVerdicts++;
    // A verdict that was fair when it was reached may stand until the hub hears better, which `settle` bounds.
    const since = toSimulatedMs(status.since);
    const isCause = ({ harm, from, until, ...trouble }: Trouble) =>
      trouble.member === member &&
      (status.state !== 'APIServerDown' || harm === 'apiServerDown') &&
      // The status gives its time in whole seconds.
      from < since + 1000 &&
      since <= until + recoveryMs;
    if (!this.#troubles.some(isCause))
      this.#fail(
        `a cluster is blamed for no fault of its own: ${source} shows ${member.name} as ${describe(status)}`,
      );
  }

  #checkReady(source: string, member: Member, status: MemberClusterStatus, askedAt: number) {
    const downMs = this.#downMs(member, askedAt) ?? 0;
    if (servesData(status.state) && downMs > readyLimitMs)
      this.#fail(
        `a down cluster is shown ${status.state}: ${source} on ${member.name}, down for ${downMs / 1000} s`,
      );
  }

  #checkStored() {
    if (this.#troubles.some(({ member, until }) => !member && this.#now < until + storedAgainMs)) return;
    for (const [name, status] of this.#stored)
      if (status) this.#checkReady('the stored status', this.#member(name), status, this.#now);
  }
}

function describe(status: MemberClusterStatus | undefined) {
  return status ? `${status.state} (${status.reason}: ${status.message})` : 'nothing';
}
