/** Decides which contexts of `join --contexts` are clusters of their own, and what the fleet calls each. */
import { clusterNamePattern } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { ownName } from '../../client/fleet/selected-fleet.ts';

export interface Identity {
  /** The UID of the cluster's kube-system namespace. */
  uid: string | undefined;
  /** The name that it already has in this fleet. */
  joinedAs: string | undefined;
}

/** The name of a new member. Only what the usual tools add is taken off, since a name is hard to change later. */
export function nameFromContext(context: string): string | undefined {
  const own = ownName(context).replace(/^[^/]*@/, '');
  const name = own.replaceAll(/[._]/g, '-').replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase());
  return clusterNamePattern.test(name) ? name : undefined;
}

/** Of several contexts of one cluster, the first in this order stands for it, and so gives it its name. */
export function plainestFirst(a: string, b: string): number {
  const rank = (context: string): number =>
    clusterNamePattern.test(context) ? 0 : nameFromContext(context) ? 1 : 2;
  return rank(a) - rank(b) || (a < b ? -1 : 1);
}

/** Gives no name to two clusters. A context waits only for those others that could want its name. */
export class Names {
  readonly #identities: Map<string, Promise<Identity | undefined>>;
  readonly #holders = new Map<string, { context: string; uid: string | undefined }>();

  /** `identities` has every selected context, and undefined for one that could not be read. */
  constructor(identities: Map<string, Promise<Identity | undefined>>) {
    this.#identities = identities;
    for (const [context, identity] of identities)
      void identity.then((found) => found?.joinedAs && this.#hold(found.joinedAs, context, found.uid));
  }

  async choose(context: string, { uid, joinedAs }: Identity): Promise<string> {
    const byHand = 'name it once with: kubectl fed join NAME --member-context CONTEXT';
    const name = joinedAs ?? nameFromContext(context);
    if (!name) throw new FedError('BadConfig', `the context gives no cluster name; ${byHand}`);
    const rival =
      (!joinedAs && (await this.#findRival(name, context, uid))) || this.#hold(name, context, uid);
    if (rival) throw new FedError('NameTaken', `context "${rival}" gives the name ${name} too; ${byHand}`);
    return name;
  }

  /** Returns the context that holds the name for another cluster, if one does. */
  #hold(name: string, context: string, uid: string | undefined): string | undefined {
    const holder = this.#holders.get(name) ?? { context, uid };
    this.#holders.set(name, holder);
    return holder.uid === uid ? undefined : holder.context;
  }

  /** A context that cannot be read counts, or its being down would decide which cluster gets the name. */
  async #findRival(name: string, context: string, uid: string | undefined): Promise<string | undefined> {
    for (const [other, identity] of this.#identities) {
      if (other === context || nameFromContext(other) !== name) continue;
      const found = await identity;
      if (!found || (found.uid !== uid && !found.joinedAs)) return other;
    }
    return undefined;
  }
}
