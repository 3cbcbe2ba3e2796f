/**
 * Enrols clusters with reusable tokens. That takes four writes: count the use, create the MemberCluster, store the key,
 * and mark the use as done. Each can be repeated, so the agent's next try finishes what a crash has left, on any replica.
 *
 * Refusals come from the watches, as a refused agent asks again with every heartbeat. Permission comes only from the
 * control plane itself, so a replica whose watch is behind cannot honour a revoked token.
 */
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { apiVersion, hub, revokeFinalizer } from '../../../shared/api/names.ts';
import {
  decodeToken,
  enrolledByAnnotation,
  hashReusableToken,
  isBarred,
  type ReusableToken,
  tokenIdOf,
  tokenSecretName,
  TokenStore,
} from '../../../shared/api/reusable-token.ts';
import { type FedError, ignoring } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, type Secret } from '../../../shared/kube/objects.ts';
import { encodeSecret, readSecret } from '../../../shared/kube/secrets.ts';
import {
  type Applicant,
  checkLimits,
  checkRecords,
  hasJoined,
  isMadeFor,
  markOf,
  type Records,
  unjoined,
  unknownToken,
  useOf,
} from './evaluate-enrolment.ts';

export class ReusableTokens {
  readonly #api: ApiClient;
  readonly #store: TokenStore;
  /** By the name of their Secret. */
  readonly #watched = new Map<string, ReusableToken>();

  constructor(api: ApiClient) {
    this.#api = api;
    this.#store = new TokenStore(api);
  }

  /** Takes each change of a Secret in the hub's namespace. */
  update(secretName: string, secret: Secret | undefined): void {
    const token = decodeToken(secret);
    if (token) this.#watched.set(secretName, token);
    else this.#watched.delete(secretName);
  }

  /** Resolves once the applicant's key is stored, or with `isTest` if it could be. `watched` may be out of date. */
  async enrol(text: string, applicant: Applicant, watched: Records, isTest = false): Promise<void> {
    if (hasJoined(applicant, watched)) return;
    const known = this.#watched.get(tokenSecretName(tokenIdOf(text) ?? ''));
    if (known?.hash !== hashReusableToken(text)) throw unknownToken();
    throwIf(checkLimits(known, applicant, Date.now()));
    // The two watches may each show another step of an enrolment that is under way.
    const use = useOf(known, applicant);
    const mayBeUnderWay = use && !(use.isDone && watched.cluster);
    if (!mayBeUnderWay || isBarred(known, applicant.name, applicant.clusterUID))
      throwIf(checkRecords(known, applicant, watched));
    while (!(await this.#advance(known.id, applicant, watched, isTest)));
  }

  /** Does what is left of an enrolment. Returns false if another writer came between, so that it must look again. */
  async #advance(id: string, applicant: Applicant, { boundAs }: Records, isTest: boolean): Promise<boolean> {
    const { name, clusterUID } = applicant;
    // These are read in the opposite order to their last writes, so none shows a step without the steps before it.
    const token = await this.#store.find(id);
    const enrolment: Enrolment | undefined = await readSecret(this.#api, hub.namespace, hub.enrolment(name));
    const cluster = await this.#api.resource(memberClusterType).find(name);
    const records = { cluster, enrolment, boundAs };
    if (hasJoined(applicant, records)) return true;
    if (!token) throw unknownToken();
    const check = (current: ReusableToken): FedError | undefined =>
      checkLimits(current, applicant, Date.now()) ?? checkRecords(current, applicant, records);
    if (!isTest && cluster && !isMadeFor(cluster, token, applicant)) await this.#refund(token, applicant);
    throwIf(check(token));
    if (isTest) return true;

    const counted = await this.#store.update(id, (current) =>
      useOf(current, applicant) || check(current)
        ? undefined
        : { ...current, uses: [...current.uses, { name, clusterUID, isDone: false }] },
    );
    if (!counted || check(counted)) return false;
    if (!cluster && !(await this.#createCluster(counted, applicant))) return false;
    return await this.#storeKey(id, applicant);
  }

  /** The finalizer is there from the start, so that no removal goes unrecorded. */
  #createCluster(token: ReusableToken, applicant: Applicant): Promise<MemberCluster | undefined> {
    const { labels, editNamespaces, debugNamespaces = [] } = token;
    const annotations = { [enrolledByAnnotation]: markOf(token, applicant) };
    return this.#api
      .resource(memberClusterType)
      .create({
        apiVersion,
        kind: 'MemberCluster',
        metadata: { name: applicant.name, labels, annotations, finalizers: [revokeFinalizer] },
        spec: {
          ...(editNamespaces.length > 0 && { editNamespaces }),
          ...(debugNamespaces.length > 0 && { debugNamespaces }),
        },
      })
      .catch(ignoring('Conflict'));
  }

  async #storeKey(id: string, applicant: Applicant): Promise<boolean> {
    const { name, publicKey, clusterUID } = applicant;
    const secrets = this.#api.resource(builtIn.secrets, hub.namespace);
    const data = encodeSecret({ publicKey, clusterUID } satisfies Enrolment);
    const secret = await secrets
      .create({ metadata: { name: hub.enrolment(name) }, data })
      .catch(ignoring('Conflict'));
    if (!secret) return false;
    const token = await this.#store.update(id, (current) => {
      const own = useOf(current, applicant);
      return { ...current, uses: current.uses.map((use) => (use === own ? { ...use, isDone: true } : use)) };
    });
    if (!token || !isBarred(token, name, clusterUID)) return true;
    // The cluster was unjoined while this replica was writing.
    const preconditions = { uid: secret.metadata.uid };
    await secrets.delete(secret.metadata.name, { preconditions }).catch(ignoring('NotFound', 'Conflict'));
    throw unjoined(token, name);
  }

  /** Gives back a use that was counted just before somebody else registered the name. */
  async #refund(token: ReusableToken, applicant: Applicant): Promise<void> {
    const withoutUse = (current: ReusableToken): ReusableToken | undefined => {
      const own = useOf(current, applicant);
      return own?.isDone === false
        ? { ...current, uses: current.uses.filter((use) => use !== own) }
        : undefined;
    };
    if (withoutUse(token)) await this.#store.update(token.id, withoutUse);
  }
}

function throwIf(refusal: FedError | undefined): void {
  if (refusal) throw refusal;
}
