/**
 * `join --contexts`: each context is read, named, set up as a single `join` does it, and then waited for. The contexts
 * take these steps independently, and only the setting up is limited to a few at a time.
 */
import { once } from 'node:events';
import { FedError } from '../../../shared/base/errors.ts';
import { Semaphore } from '../../../shared/base/limiters.ts';
import { Scope, sleep, systemClock } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import { reasonOf } from '../../../shared/fleet/coverage.ts';
import { matcherOf } from '../../../shared/fleet/selection.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { parseWaitLimit, readSelection, refuse } from '../../cli/input.ts';
import { type Outcome, report } from '../../cli/results.ts';
import { isOlder } from '../../client/agent-versions.ts';
import { planContexts, type PlannedContext } from '../../client/direct/contexts.ts';
import { Duplicates } from '../../client/direct/duplicates.ts';
import { contextFailure, ContextMember } from '../../client/direct/member.ts';
import { askHub, openControlPlane } from '../../client/hub/control-plane.ts';
import { withProgress } from '../../output/spinner.ts';
import { listSome } from '../../output/text.ts';
import { tryAgent } from './agent-rollout.ts';
import { defaultJoinTimeout } from './command.ts';
import { requireHubSettings } from './hub-settings.ts';
import { type JoinChanges, readJoinFlags } from './join-flags.ts';
import { JoinHub } from './join-hub.ts';
import { type Identity, nameFromContext, Names, plainestFirst } from './join-names.ts';
import { checkUnrecorded } from './join-unrecorded.ts';
import { confirmDropped, findJoinedName, type JoinMember, readMember } from './join-preflight.ts';
import { concludeJoins, type JoinResult, startTable } from './join-results.ts';
import { probeAgent, waitForAgent } from './join-wait.ts';
import { applyJoin, type Join, type JoinFlags, planJoin, rehearseJoin } from './join.ts';
import { renderMember } from './member-manifests.ts';
import { catchInterrupts } from './undo.ts';

/** Setting one member up costs the control plane about six small requests. */
const setUpSlots = 16;
/** A member that is slower than this goes on, but no longer keeps the next one waiting. */
const setUpHoldMs = 10_000;
/** Which of a cluster's contexts stands for it does not depend on speed, among those that answer within this time. */
const headStartMs = 3000;

type Found = Identity & { member: JoinMember; mayInstall: boolean };

export async function runJoinContexts(flags: JoinFlags, operands: string[]): Promise<Outcome> {
  if (operands.length > 0) refuse('give NAME or --contexts, not both; put a pattern in quotes');
  const selection = readSelection(flags);
  const changes = await readJoinFlags(flags);
  const timeoutMs = parseWaitLimit(flags.timeout ?? defaultJoinTimeout);
  // The connection flags are the control plane's: neither its token nor `--as` reaches a member.
  const contexts = planContexts(await loadKubeconfig(flags.kubeconfig), selection, {});
  contexts.sort((a, b) => plainestFirst(a.name, b.name));

  await using plane = await openControlPlane(flags);
  const hub = new JoinHub(plane, await requireHubSettings(plane));
  // Only a hub that is up can say that an agent has arrived, so without one nothing is changed.
  const { version: hubVersion } = await askHub<{ version: string }>(plane, '/version');
  await hub.ca();
  if (isOlder(version, hubVersion))
    report(`warning: the hub is ${hubVersion}, but the manifests are those of this plugin, ${version}`);

  const results = await catchInterrupts((signal) =>
    joinAll(contexts, { hub, hubVersion, changes, flags, timeoutMs, signal }),
  );
  if (results.length === 0) refuse('--exclude-clusters leaves none of the clusters; exclude fewer');
  return await concludeJoins(results, flags);
}

async function joinAll(contexts: PlannedContext[], options: RunOptions): Promise<JoinResult[]> {
  const { flags, signal } = options;
  const left = new Set(contexts.map(({ name }) => name));
  const printRow = flags.output ? undefined : await startTable([...left]);
  await using run = new JoinRun(contexts, options);
  return await withProgress(async (show) => {
    let mayDraw = false;
    function showProgress(): void {
      const share = `${contexts.length - left.size} of ${contexts.length}`;
      if (mayDraw && left.size > 0 && !signal.aborted)
        show(`${share} contexts finished; waiting for ${listSome([...left])}`);
    }
    // A login program may be asking something at the terminal until then.
    void run.loggedIn().then(() => {
      mayDraw = true;
      showProgress();
    });
    await run.awaitHeadStart();
    const joins = contexts.map(async (context) => {
      const result = await run.join(context);
      if (signal.aborted) return [];
      left.delete(context.name);
      if (result) await printRow?.(result);
      showProgress();
      return result ?? [];
    });
    return (await run.unlessInterrupted(Promise.all(joins))).flat();
  });
}

interface RunOptions {
  hub: JoinHub;
  hubVersion: string;
  changes: JoinChanges;
  flags: JoinFlags;
  timeoutMs: number;
  /** Aborts at an interrupt. */
  signal: AbortSignal;
}

class JoinRun implements AsyncDisposable {
  readonly #options: RunOptions;
  readonly #clients: ApiClient[] = [];
  readonly #found: Map<string, Promise<Found>>;
  readonly #names: Names;
  /** The context that stands for each cluster, by its UID. */
  readonly #firsts = new Map<string | undefined, PlannedContext>();
  readonly #slots = new Semaphore(setUpSlots, setUpHoldMs);
  /** The trials of new pods, which roll back at an interrupt. */
  readonly #trials: Promise<void>[] = [];

  /** Starts to read every context. */
  constructor(contexts: PlannedContext[], options: RunOptions) {
    this.#options = options;
    this.#found = new Map(contexts.map((context) => [context.name, this.#find(context)]));
    this.#names = new Names(
      new Map([...this.#found].map(([name, found]) => [name, found.catch(() => undefined)])),
    );
  }

  loggedIn(): Promise<unknown> {
    return Promise.allSettled(this.#clients.map(({ connection }) => connection.credentials()));
  }

  async awaitHeadStart(): Promise<void> {
    using scope = new Scope(this.#options.signal);
    await Promise.race([
      Promise.allSettled(this.#found.values()),
      sleep(systemClock, headStartMs, scope.signal),
    ]);
  }

  /** An interrupt ends the wait for `work`, once every trial has rolled back. */
  async unlessInterrupted<T>(work: Promise<T>): Promise<T> {
    const { signal } = this.#options;
    if (!signal.aborted) await Promise.race([work, once(signal, 'abort')]);
    await Promise.allSettled(this.#trials);
    signal.throwIfAborted();
    return await work;
  }

  /** Never rejects: whatever goes wrong is this context's result. An excluded cluster has none. */
  async join(context: PlannedContext): Promise<JoinResult | undefined> {
    const soFar: JoinResult = { context: context.name, result: 'Failed' };
    try {
      const found = await (this.#found.get(context.name) ?? this.#find(context));
      soFar.cluster = found.joinedAs;
      // Users also copy names from the column CLUSTER, and from `clusters`.
      const name = found.joinedAs ?? nameFromContext(context.name);
      if (name && matcherOf(this.#options.flags.excludeClusters ?? [])(name)) {
        report(`note: context "${context.name}" is left out, as --exclude-clusters matches its name ${name}`);
        return undefined;
      }
      if (!found.mayInstall)
        throw new FedError('Forbidden', "its login may not install an agent; use an administrator's");
      const first = this.#firsts.get(found.uid);
      if (first) return { ...soFar, result: 'Alias', aliasOf: await this.#requireAlias(first, context) };
      this.#firsts.set(found.uid, context);
      soFar.cluster = await this.#names.choose(context.name, found);
      const { join, needsToken } = await this.#setUp(soFar.cluster, found.member, soFar);
      if (this.#options.flags.dryRun) return { ...soFar, result: needsToken ? 'WouldJoin' : 'WouldUpdate' };
      const { agentVersion, problem } = await this.#wait(join, found.member);
      return { ...soFar, agentVersion, ...(problem ?? { result: needsToken ? 'Joined' : 'Updated' }) };
    } catch (cause) {
      const error = FedError.from(cause);
      const reason = error.code.startsWith('Context') ? reasonOf(error) : error.code;
      return { ...soFar, reason, message: error.message };
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#clients.map((client) => client.close()));
  }

  async #find({ name, connect }: PlannedContext): Promise<Found> {
    const { hub } = this.#options;
    const open = async (): Promise<[JoinMember, boolean]> => {
      const client = new ApiClient(connect(), hub.plane.timeoutMs);
      this.#clients.push(client);
      return [await readMember({ client, context: name }), await mayInstall(client)];
    };
    const [member, isAllowed] = await open().catch((error: unknown) => Promise.reject(contextFailure(error)));
    using _slot = await this.#slots.acquire(systemClock);
    return { member, uid: member.uid, mayInstall: isAllowed, joinedAs: await findJoinedName(hub, member) };
  }

  /** A restored copy has its original's UID. Taking it for an alias would report a cluster as done that was left alone. */
  async #requireAlias(first: PlannedContext, second: PlannedContext): Promise<string> {
    const pair = [first, second].map(({ name, connect }) => new ContextMember(name, connect, systemClock));
    const duplicates = new Duplicates(pair);
    await duplicates.compare(pair, this.#options.hub.plane.timeoutMs);
    await Promise.all(pair.map((context) => context.close()));
    if (duplicates.contexts.length === 1) return first.name;
    throw new FedError(
      'ClonedCluster',
      `it has the identity of context "${first.name}", and may be a restored copy; leave one out with --exclude-clusters`,
    );
  }

  async #setUp(
    name: string,
    member: JoinMember,
    soFar: JoinResult,
  ): Promise<{ join: Join; needsToken: boolean }> {
    const { hub, changes, flags, timeoutMs } = this.#options;
    using _slot = await this.#slots.acquire(systemClock);
    const join = await planJoin(hub, { name, member, changes, flags });
    await checkUnrecorded(join, member);
    const { needsToken, hadEditIn } = await rehearseJoin(join);
    await confirmDropped(hub.plane, join.cluster, hadEditIn, flags);
    if (!flags.dryRun) {
      await this.#try(join, member);
      soFar.result = 'Unfinished';
      await applyJoin(hub.plane, join, needsToken, { timeoutMs });
    }
    return { join, needsToken };
  }

  async #try({ plan }: Join, { client, context }: JoinMember): Promise<void> {
    const { timeoutMs, signal } = this.#options;
    signal.throwIfAborted();
    const trial = tryAgent(client, renderMember(plan), { timeoutMs, signal }).catch((error: unknown) => {
      // No row is printed after an interrupt.
      if (signal.aborted) report(`${context}: ${FedError.from(error).message}.`);
      throw error;
    });
    this.#trials.push(trial);
    await trial;
    signal.throwIfAborted();
  }

  #wait({ name, plan, cluster }: Join, member: JoinMember): ReturnType<typeof waitForAgent> {
    const { hub, hubVersion, flags, timeoutMs, signal } = this.#options;
    let ifBehind = plan.image
      ? 'give --image, or a newer one to init'
      : 'replace its processes, as it has no image';
    if (cluster.spec?.image)
      ifBehind = "it has an image of its own; give --image NEW, or --image= for the hub's";
    return waitForAgent(probeAgent(hub.plane, name, plan.image ? member.client : undefined), {
      timeoutMs,
      // An image that the user names may be older on purpose, as in a rollback.
      minVersion: flags.image ? undefined : hubVersion,
      ifBehind,
      signal,
    });
  }
}

/** This is asked first, so that a context with a lesser login never stands for its cluster. */
async function mayInstall(client: ApiClient): Promise<boolean> {
  const { group, plural: resource } = builtIn.clusterRoleBindings;
  const spec = { resourceAttributes: { verb: 'patch', group, resource } };
  return (await client.resource(builtIn.selfSubjectAccessReviews).create({ spec })).status?.allowed === true;
}
