/**
 * Tells whether two contexts reach one cluster, so that it counts once. No single sign proves it: one address can front
 * many clusters, by path or by login, and a restored copy has every UID of its original.
 */
import { text } from 'node:stream/consumers';
import { Scope } from '../../../shared/base/runtime.ts';
import { builtIn, resourcePath } from '../../../shared/kube/objects.ts';
import type { ApiRequest } from '../../../shared/kube/transport.ts';
import { report } from '../../cli/results.ts';
import type { ContextMember } from './member.ts';

/** An earlier context that reaches the same cluster, or may. */
interface Twin {
  context: ContextMember;
  isCertain: boolean;
}

type RenewalsOf = (context: ContextMember, round: number) => Promise<string | undefined>;

export const kubeSystemPath = resourcePath(builtIn.namespaces, { name: 'kube-system' });

const leasesRequest = {
  path: resourcePath(builtIn.leases, { namespace: 'kube-system' }),
  query: { labelSelector: 'apiserver.kubernetes.io/identity=kube-apiserver' },
};

/** A renewal can fall between two reads of one cluster's Leases, so only this many differences in a row count. */
const leaseRounds = 3;

/**
 * Keeps track of which contexts reach one cluster. The first of them to answer stands for it from then on. Only
 * contexts whose read works are compared, so one that fails is still reported, and never displaces one that works.
 */
export class Duplicates {
  readonly #all: ContextMember[];
  readonly #identities = new Map<ContextMember, Promise<Identity>>();
  /** The contexts that were compared, in the order of their first answers. */
  readonly #compared = new Map<ContextMember, { identity: Identity; done: Promise<void> }>();
  readonly #twins = new Map<ContextMember, Twin>();
  readonly #warned = new Set<string>();

  constructor(contexts: ContextMember[]) {
    this.#all = contexts;
  }

  get contexts(): ContextMember[] {
    return this.#all.filter((context) => !this.isRepeat(context));
  }

  isRepeat(context: ContextMember): boolean {
    return this.#twins.get(context)?.isCertain ?? false;
  }

  /** The context that stands for this one's cluster on certain evidence. It may be this context itself. */
  keptFor(context: ContextMember): ContextMember {
    const twin = this.#twins.get(context);
    return twin?.isCertain ? this.keptFor(twin.context) : context;
  }

  /** The context under which this one's cluster is counted, on certain evidence or not. */
  countedAs(context: ContextMember): ContextMember {
    const twin = this.#twins.get(context);
    return twin ? this.countedAs(twin.context) : context;
  }

  /** The other selected contexts that are known to reach this one's cluster. */
  aliasesOf(kept: ContextMember): string[] {
    const repeats = [...this.#twins.keys()].filter((other) => other !== kept && this.keptFor(other) === kept);
    return [...kept.aliases, ...repeats.flatMap(({ name, aliases }) => [name, ...aliases])].sort();
  }

  /** Call this as a read starts, so that the contexts' identities are known when it ends. */
  prepare(contexts: ContextMember[], timeoutMs: number): void {
    if (this.#all.length < 2) return;
    for (const context of contexts)
      if (!this.#compared.has(context)) void this.#identityOf(context, timeoutMs);
  }

  /** Compares contexts that have answered with each other, and with those that did before. */
  async compare(contexts: ContextMember[], timeoutMs: number): Promise<void> {
    if (this.#all.length < 2) return;
    const identified = await Promise.all(
      contexts.map(async (context) => ({
        context,
        identity: this.#compared.get(context)?.identity ?? (await this.#identityOf(context, timeoutMs)),
      })),
    );
    const renewals = new Map<string, Promise<string | undefined>>();
    const renewalsOf: RenewalsOf = (context, round) => {
      const key = `${round} ${context.name}`;
      const asked = renewals.get(key) ?? this.#get(context, leasesRequest, timeoutMs).then(renewalsIn);
      renewals.set(key, asked);
      return asked;
    };
    const comparisons = identified.map(({ context, identity }) => {
      const entry = this.#compared.get(context) ?? {
        identity,
        done: this.#findTwin(context, identity, renewalsOf),
      };
      this.#compared.set(context, entry);
      return entry.done;
    });
    await Promise.all(comparisons);
  }

  warn(line: string): void {
    if (!this.#warned.has(line)) report(`warning: ${line}`);
    this.#warned.add(line);
  }

  warnOfAliases(kept: ContextMember, aliases = this.aliasesOf(kept)): void {
    if (aliases.length === 0) return;
    const verb = aliases.length > 1 ? 'reach' : 'reaches';
    this.warn(
      `${aliases.join(', ')} ${verb} the same cluster as ${kept.name}, so it counts once, as ${kept.name}`,
    );
  }

  warnOfDoubt(context: ContextMember): void {
    const first = this.countedAs(context);
    if (first === context || this.isRepeat(context)) return;
    this.warn(
      `${context.name} may reach the same cluster as ${first.name}; both are shown, but they count once; leave one out with --exclude-clusters`,
    );
  }

  #identityOf(context: ContextMember, timeoutMs: number): Promise<Identity> {
    const asked =
      this.#identities.get(context) ??
      this.#get(context, { path: kubeSystemPath }, timeoutMs).then((reply) => {
        // Without a usable answer, asking again may tell more.
        if (!reply || ![200, 403, 404].includes(reply.status)) this.#identities.delete(context);
        return identityIn(reply, context);
      });
    this.#identities.set(context, asked);
    return asked;
  }

  async #findTwin(context: ContextMember, identity: Identity, renewalsOf: RenewalsOf): Promise<void> {
    const candidates = [...this.#compared]
      .map(([other, earlier]) => ({ other, relation: relate(identity, earlier.identity) }))
      .filter(({ relation }) => relation !== 'distinct');
    const same = candidates.find(({ relation }) => relation === 'same');
    if (same) return void this.#twins.set(context, { context: same.other, isCertain: true });
    const checks = candidates.map(async ({ other }): Promise<Twin[]> => {
      for (let round = 0; round < leaseRounds; round++) {
        const [ours, theirs] = await Promise.all([renewalsOf(context, round), renewalsOf(other, round)]);
        if (ours === undefined || theirs === undefined) return [{ context: other, isCertain: false }];
        if (ours === theirs) return [{ context: other, isCertain: true }];
      }
      return [];
    });
    const twins = (await Promise.all(checks)).flat();
    const twin = twins.find(({ isCertain }) => isCertain) ?? twins[0];
    if (twin) this.#twins.set(context, twin);
  }

  /** A failure only leaves the question open. The read beside it reports whatever is wrong with the context. */
  async #get(context: ContextMember, request: ApiRequest, timeoutMs: number): Promise<Reply | undefined> {
    // A watch waits for the identity and each round of Leases in a row, within the deadline of its first list.
    const shareMs = timeoutMs / (1 + leaseRounds);
    using scope = new Scope(context.signal).setDeadline(context.clock, shareMs, () => 'no answer');
    try {
      const { api } = context.reader(shareMs, scope.signal);
      const { status, headers, body } = await api.request({ ...request, signal: scope.signal });
      const json = await text(body);
      return {
        status,
        flowSchemaUid: headers['x-kubernetes-pf-flowschema-uid']?.toString(),
        body: status === 200 ? (JSON.parse(json) as Reply['body']) : undefined,
      };
    } catch {
      return undefined;
    }
  }
}

interface Identity {
  address: string;
  /** The UID of the namespace kube-system, if the user may read it. */
  uid?: string;
  /** An API server sends this even with a refusal. It differs between clusters, but also between classes of users. */
  flowSchemaUid?: string;
}

interface Reply {
  status: number;
  flowSchemaUid?: string;
  body?: { metadata?: { uid?: string }; items?: { spec?: { renewTime?: string } }[] } | null;
}

function identityIn(reply: Reply | undefined, context: ContextMember): Identity {
  const { server, proxyUrl, tlsServerName } = context.connection ?? {};
  return {
    address: server
      ? [server.href.replace(/\/+$/, ''), proxyUrl?.href, tlsServerName].join(' ')
      : context.name,
    uid: reply?.body?.metadata?.uid,
    // Under a path, the header may be that of a cluster in front.
    flowSchemaUid: reply?.flowSchemaUid && `${reply.flowSchemaUid} ${server?.pathname.replace(/\/+$/, '')}`,
  };
}

/** `related` means either one cluster, or a cluster and a restored copy of it. */
function relate(a: Identity, b: Identity): 'same' | 'related' | 'distinct' {
  const hasUids = a.uid !== undefined && b.uid !== undefined;
  if (hasUids && a.uid !== b.uid) return 'distinct';
  const sharesData = hasUids || (a.flowSchemaUid !== undefined && a.flowSchemaUid === b.flowSchemaUid);
  const sharesAddress = a.address === b.address;
  if (sharesData && sharesAddress) return 'same';
  return sharesData || sharesAddress ? 'related' : 'distinct';
}

/**
 * Reads when the cluster's API servers last renewed their Leases, if the user may list those. Each renews at its start
 * and every 10 s, with a time in microseconds, so a restored copy never agrees with its original. The holders' names
 * would not tell: a server keeps the name that it finds in the Lease for its host.
 */
function renewalsIn(reply: Reply | undefined): string | undefined {
  const items = reply?.body?.items;
  if (!Array.isArray(items)) return undefined;
  const times = items.flatMap((lease) => lease?.spec?.renewTime ?? []);
  return times.sort().join() || undefined;
}
