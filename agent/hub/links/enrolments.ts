import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { type Enrolment, hashJoinToken } from '../../../shared/api/enrolment.ts';
import { hub } from '../../../shared/api/names.ts';
import { tokenIdOf } from '../../../shared/api/reusable-token.ts';
import { type Authority, authorityOf, owesKey } from '../../../shared/api/rotation.ts';
import { FedError, hasCode, ignoring } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { builtIn, type Secret } from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { decodeSecret, encodeSecret } from '../../../shared/kube/secrets.ts';
import { type Claims, joinSchema, parseMessage } from '../../../shared/tunnel/messages.ts';
import type { Applicant } from './evaluate-enrolment.ts';
import type { LinkedCluster, LinkedClusters, LinkTable } from './link-table.ts';
import { ReusableTokens } from './reusable-tokens.ts';
import { claimedCluster, keyRejected, verifyToken } from './token.ts';

/** A join waits this long for its own write to come back through the watch. */
const echoTimeoutMs = 5000;

export interface Authenticated {
  cluster: LinkedCluster;
  claims: Claims;
  protocol: number;
  /** The key that signed the token. */
  publicKey: string;
}

/** Decides who may connect as which cluster. It answers from a watch, so outsiders cost the control plane nothing. */
export class Enrolments {
  /** It comes by the same watch as the enrolments, so it is never older than what they acknowledge. */
  authority: Authority | undefined;
  /** Notified when a cluster's next key has taken the place of its key. */
  readonly keyReplacements = new Notifier<LinkTable>();
  readonly #secrets: ResourceClient<Secret>;
  readonly #clusters: LinkedClusters;
  readonly #runtime: Runtime;
  readonly #reusable: ReusableTokens;
  readonly #byCluster = new Map<string, { secret: Secret; enrolment: Enrolment }>();
  readonly #changes = new Notifier();
  /** Joins run one at a time, so that one cluster cannot bind two names at once. */
  readonly #inTurn = pLimit(1);

  constructor(api: ApiClient, clusters: LinkedClusters, runtime: Runtime) {
    this.#secrets = api.resource(builtIn.secrets, hub.namespace);
    this.#clusters = clusters;
    this.#runtime = runtime;
    this.#reusable = new ReusableTokens(api);
  }

  async load(): Promise<void> {
    const handlers = {
      changed: (secret: Secret) => this.#update(secret.metadata.name, secret),
      deleted: (secret: Secret) => this.#update(secret.metadata.name, undefined),
    };
    await startInformer(this.#secrets, handlers, this.#runtime);
  }

  async authenticate(authorization: string | undefined, verify = verifyToken): Promise<Authenticated> {
    const verifying = verify(authorization, (name) => this.of(name).publicKey).catch((error: unknown) => {
      if (!hasCode(error, 'KeyRejected')) throw error;
      // The next key may have become the only one meanwhile.
      return verify(authorization, (name) => keysOf(this.of(name)).at(-1));
    });
    const { claims, publicKey, protocol } = await verifying.catch((error: unknown) => {
      if (hasCode(error, 'VersionMismatch'))
        this.#clusters.entries.get(claimedCluster(authorization))?.reportRefusal(error);
      throw error;
    });
    const cluster = this.#clusters.withLeaving.get(claims.sub);
    const enrolment = this.of(claims.sub);
    // The key is looked up again, since it may have been revoked while the signature was checked.
    if (!cluster || !keysOf(enrolment).includes(publicKey)) throw keyRejected();
    if (enrolment.clusterUID === claims.clusterUID) return { cluster, claims, protocol, publicKey };
    // The key was copied, as by restoring a backup into another cluster.
    const error = nameTaken(claims.sub);
    cluster.reportRefusal(error);
    throw error;
  }

  /** The request is signed with the key that it offers, which proves that the agent holds it. A test writes nothing. */
  async join(authorization: string | undefined, body: unknown, isTest = false): Promise<void> {
    const { token, publicKey } = parseMessage(joinSchema, body);
    const { claims } = await verifyToken(authorization, () => publicKey).catch((error: unknown) => {
      const claimed = claimedCluster(authorization);
      // Anybody can sign for a key of their own, so only the join token shows whose agent this is.
      if (hasCode(error, 'VersionMismatch') && this.of(claimed).tokenHash === hashJoinToken(claimed, token))
        this.#clusters.entries.get(claimed)?.reportRefusal(error);
      throw error;
    });
    const { sub: name, clusterUID } = claims;
    await this.#inTurn(async () => {
      const cluster = this.#clusters.entries.get(name);
      const stored = cluster && this.#byCluster.get(name);
      const boundAs = [...this.#clusters.entries.keys()].find(
        (other) => this.of(other).clusterUID === clusterUID,
      );
      const request = { name, token, publicKey, clusterUID };
      const outcome = evaluateJoin(request, stored?.enrolment ?? {}, boundAs, Date.now());
      if (outcome.type === 'refused') {
        if (tokenIdOf(token)) return await this.#enrol(token, request, isTest);
        if (outcome.who === 'holder') cluster?.reportRefusal(outcome.error);
        if (outcome.who === 'claimant') cluster?.reportUnprovenRefusal(outcome.error);
        throw outcome.error;
      }
      if (outcome.type === 'bind' && stored && !isTest)
        await this.#bind(name, stored.secret, { publicKey, clusterUID });
    });
  }

  /** One write, conditional on the version that was evaluated, spends the token and binds the key. */
  async #bind(name: string, secret: Secret, binding: Binding): Promise<void> {
    // The agent may join again with the very key that it was asked to replace.
    const before = this.of(name);
    const keyRequested = owesKey(before) ? before.keyRequested : undefined;
    await this.#secrets.update({ ...secret, data: encodeSecret({ ...binding, keyRequested }) });
    await this.#confirm(name, binding);
  }

  /** Joins with a reusable token. A refusal shows in the status of a registered cluster that may be the applicant. */
  async #enrol(token: string, applicant: Applicant, isTest: boolean): Promise<void> {
    const { name, clusterUID } = applicant;
    const { withLeaving } = this.#clusters;
    const cluster = withLeaving.get(name);
    const enrolment = this.#byCluster.get(name)?.enrolment;
    const other = [...this.#byCluster.keys()].find(
      (each) => each !== name && this.of(each).clusterUID === clusterUID,
    );
    const boundAs = other === undefined ? undefined : { name: other, isInFleet: withLeaving.has(other) };
    try {
      await this.#reusable.enrol(token, applicant, { cluster: cluster?.object, enrolment, boundAs }, isTest);
    } catch (error) {
      if (isTest) throw error;
      const isClaimant = (enrolment?.clusterUID ?? clusterUID) === clusterUID;
      if (hasCode(error, 'NameTaken')) cluster?.reportRefusal(error);
      else if (isClaimant && hasCode(error, 'TokenRejected', 'AlreadyJoined'))
        cluster?.reportUnprovenRefusal(error);
      throw error;
    }
    if (!isTest) await this.#confirm(name, applicant);
  }

  async #confirm(name: string, binding: Binding): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    log.info({ cluster: name }, 'the cluster has joined');
    using scope = new Scope(signal);
    scope.setDeadline(clock, echoTimeoutMs, () => 'the control plane is slow to confirm the join');
    await this.#changes.until(() => this.of(name).publicKey === binding.publicKey, scope.signal);
  }

  /** Stores what `change` returns, unless that is stored already. It is called again if another write comes first. */
  async amend(name: string, change: (stored: Enrolment) => Enrolment): Promise<Enrolment> {
    const { clock, signal } = this.#runtime;
    for (;;) {
      const stored = this.#byCluster.get(name);
      if (!stored) throw keyRejected();
      const enrolment = change(stored.enrolment);
      const data = encodeSecret({ ...enrolment });
      if (isDeepStrictEqual(data, stored.secret.data)) return enrolment;
      const saved = await this.#secrets.update({ ...stored.secret, data }).catch(ignoring('Conflict'));
      using scope = new Scope(signal);
      scope.setDeadline(clock, echoTimeoutMs, () => 'the control plane is slow to confirm a write');
      await this.#changes.until(() => this.#byCluster.get(name) !== stored, scope.signal);
      if (saved) return enrolment;
    }
  }

  of(name: string): Enrolment {
    return this.#byCluster.get(name)?.enrolment ?? {};
  }

  #update(secretName: string, secret: Secret | undefined): void {
    this.#reusable.update(secretName, secret);
    if (secretName === hub.ca && secret) this.authority = authorityOf(decodeSecret(secret));
    const prefix = hub.enrolment('');
    if (!secretName.startsWith(prefix)) return;
    const name = secretName.slice(prefix.length);
    const before = this.of(name);
    if (secret) this.#byCluster.set(name, { secret, enrolment: decodeSecret(secret) });
    else this.#byCluster.delete(name);
    const { publicKey } = this.of(name);
    const links = this.#clusters.withLeaving.get(name)?.links;
    if (links && publicKey !== before.publicKey) {
      if (publicKey && keysOf(before).includes(publicKey)) this.keyReplacements.notify(links);
      else links.close(new FedError('KeyRejected', 'the key was revoked'));
    }
    this.#changes.notify();
  }
}

/** The keys that open a cluster's name. Revoking its key revokes the next one too. */
function keysOf({ publicKey, nextPublicKey }: Enrolment): string[] {
  if (!publicKey) return [];
  return nextPublicKey ? [publicKey, nextPublicKey] : [publicKey];
}

type Binding = Required<Pick<Enrolment, 'publicKey' | 'clusterUID'>>;

/**
 * Who was refused, which decides what the cluster's status shows. A `holder` had the right token. A `claimant` did
 * not, but may well be this cluster's agent: the name is unbound, or bound to the UID that it gave.
 */
type Refused = 'holder' | 'claimant' | 'outsider';

type JoinOutcome = { type: 'bind' | 'bound' } | { type: 'refused'; error: FedError; who: Refused };

function nameTaken(name: string): FedError {
  return new FedError(
    'NameTaken',
    `another cluster tried to take the name ${name}; if ${name} was rebuilt, run: kubectl fed join ${name} --replace`,
  );
}

/** `boundAs` is the name under which this cluster's UID is already bound. */
export function evaluateJoin(
  { name, token, publicKey, clusterUID }: Binding & { name: string; token: string },
  enrolment: Enrolment,
  boundAs: string | undefined,
  now: number,
): JoinOutcome {
  // The answer to the first try may have been lost, or another pod was quicker.
  if (enrolment.publicKey === publicKey && enrolment.clusterUID === clusterUID) return { type: 'bound' };
  const refuse = (error: FedError, who: Refused = 'holder'): JoinOutcome => ({ type: 'refused', error, who });
  if (enrolment.tokenHash !== hashJoinToken(name, token)) {
    // Every cause gets the same text, so that an outsider learns no names.
    const message = `an agent's join token is wrong or used, or ${name} was unjoined or replaced; if it belongs in the fleet, repeat: kubectl fed join ${name} --member-context CONTEXT`;
    const isClaimant = (enrolment.clusterUID ?? clusterUID) === clusterUID;
    return refuse(new FedError('TokenRejected', message), isClaimant ? 'claimant' : 'outsider');
  }
  if (!(Date.parse(enrolment.tokenExpires ?? '') > now)) {
    const message = `an agent's join token has expired; apply a new one from: kubectl fed token ${name}`;
    return refuse(new FedError('TokenRejected', message));
  }
  if (enrolment.clusterUID && enrolment.clusterUID !== clusterUID) return refuse(nameTaken(name));
  if (boundAs !== undefined && boundAs !== name) {
    const message = `this cluster has already joined as ${boundAs}; to rename it, first run: kubectl fed unjoin ${boundAs}`;
    return refuse(new FedError('AlreadyJoined', message));
  }
  return { type: 'bind' };
}
