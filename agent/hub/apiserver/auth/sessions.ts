import { defaultMaxSession, parseMaxSession } from '../../../../shared/api/settings.ts';
import { formatSeconds } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { type Runtime, Scope, sleep } from '../../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import type { Config } from '../../config/index.ts';
import type { Caller } from './front-proxy.ts';
import { type Permit, RbacAuthorizer } from './rbac.ts';

/** This leaves 10 s for the reviews, so that a stream ends within 30 s of a revocation. */
export const recheckEveryMs = 20_000;
/** How long a stream may go on while reviews fail: enough for the control plane's API server to restart. */
export const unconfirmedLimitMs = 120_000;

interface Session {
  rights: RbacAuthorizer;
  scope: Scope;
  isStream: boolean;
  openedAt: number;
  confirmedAt: number;
}

/**
 * Ends an open request, by aborting its scope with the cause, when a right that it has used is revoked or cannot be
 * confirmed, and a stream also at `--max-session`. One caller's requests are checked together and share their
 * reviews. Reviews see changes of RBAC, but not a revoked login or a change of the caller's groups.
 */
export class Sessions {
  readonly #api: ApiClient;
  readonly #runtime: Runtime;
  /** The key is the caller's whole identity, since one user name may come with different groups. */
  readonly #open = new Map<string, Set<Session>>();
  #limit = defaultMaxSession;
  #limitMs = parseMaxSession(defaultMaxSession);

  constructor(api: ApiClient, settings: Pick<Config, 'current' | 'changes'>, runtime: Runtime) {
    this.#api = api;
    this.#runtime = runtime;
    const configure = (): void => this.#configure(settings.current.maxSession || defaultMaxSession);
    settings.changes.listen(configure, runtime.signal);
    configure();
  }

  get limitNotice(): string {
    return `the hub ends every stream after ${this.#limit} (kubectl fed init --max-session)`;
  }

  supervise(rights: RbacAuthorizer, scope: Scope, isStream: boolean): void {
    if (scope.signal.aborted) return;
    const now = this.#runtime.clock.now();
    const session = { rights, scope, isStream, openedAt: now, confirmedAt: now };
    const key = JSON.stringify(rights.caller);
    const sessions = this.#open.get(key) ?? new Set();
    sessions.add(session);
    scope.signal.addEventListener('abort', () => sessions.delete(session));
    this.#setDeadline(session);
    if (this.#open.has(key)) return;
    this.#open.set(key, sessions);
    void this.#recheckWhileOpen(key, rights.caller, sessions);
  }

  #configure(limit: string): void {
    if (limit === this.#limit) return;
    try {
      this.#limitMs = parseMaxSession(limit);
    } catch (error) {
      return this.#runtime.log.error(`a stored setting is ignored: ${FedError.from(error).message}`);
    }
    this.#limit = limit;
    for (const sessions of this.#open.values()) for (const session of sessions) this.#setDeadline(session);
  }

  #setDeadline({ scope, isStream, openedAt }: Session): void {
    const { clock } = this.#runtime;
    if (isStream) scope.setDeadline(clock, openedAt + this.#limitMs - clock.now(), () => this.limitNotice);
  }

  async #recheckWhileOpen(key: string, caller: Caller, sessions: Set<Session>): Promise<void> {
    const { clock, signal } = this.#runtime;
    await sleep(clock, recheckEveryMs, signal);
    while (sessions.size > 0 && !signal.aborted) {
      using round = new Scope(signal);
      const current = new RbacAuthorizer(this.#api, caller, round.signal);
      for (const session of sessions) void this.#recheck(session, current);
      await sleep(clock, recheckEveryMs, signal);
      round.abort(new FedError('Timeout', `no answer in ${formatSeconds(recheckEveryMs)}`));
    }
    this.#open.delete(key);
  }

  async #recheck(session: Session, current: RbacAuthorizer): Promise<void> {
    const { clock } = this.#runtime;
    const { rights, scope } = session;
    const askedAt = clock.now();
    rights.forgetReviews();
    // Each refusal ends the session by itself, so that a review that fails or hangs cannot hide another's refusal.
    const confirm = async (permit: Permit): Promise<void> => {
      if (await current.holds(permit)) return;
      const { cluster, access } = permit;
      const refusal = access ? current.refusal(cluster, access) : current.visibilityRefusal(cluster);
      scope.abort(new FedError('Forbidden', `your rights in cluster "${cluster}" were revoked: ${refusal}`));
    };
    try {
      await Promise.all([...rights.permits.values()].map(confirm));
      session.confirmedAt = askedAt;
    } catch (error) {
      if (clock.now() - session.confirmedAt >= unconfirmedLimitMs)
        scope.abort(new FedError('Unavailable', FedError.from(error).message));
    }
  }
}
