import { FedError } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ListRequest, Member } from '../../../shared/member/member.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import { versionLookup } from '../../../shared/member/version-lookup.ts';

/**
 * Tells whether a change is news, or comes out of a backlog: after a list or an outage, or on a link that is too
 * slow for them. While changes flow it asks the member for its version once a round, which bounds an unseen lag.
 */
export class LagCheck {
  readonly #member: Member;
  readonly #lookup: ListRequest;
  readonly #everyMs: number;
  readonly #runtime: Runtime;
  #askedAt: number;
  #isAsking = false;
  /** The version that the watch must have reached. Undefined while that is not known. */
  #due: string | undefined;

  constructor(member: Member, request: ListRequest & { renewMs: number }, runtime: Runtime) {
    const { resource, timeoutMs, renewMs } = request;
    this.#lookup = { resource, timeoutMs, detail: 'identity', ...versionLookup() };
    this.#member = member;
    this.#everyMs = renewMs;
    this.#runtime = runtime;
    this.#askedAt = runtime.clock.now();
  }

  /** The watch has shown that it is up to date at this version, or with none, that it may not be. */
  reset(resourceVersion?: string): void {
    this.#due = resourceVersion;
  }

  isCurrent(resourceVersion: string): boolean {
    if (!this.#isAsking && this.#runtime.clock.now() - this.#askedAt >= this.#everyMs) void this.#ask();
    return this.#due !== undefined && !isOlder(resourceVersion, this.#due);
  }

  async #ask(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    using scope = new Scope(signal).setDeadline(clock, this.#everyMs, () => 'no answer');
    this.#isAsking = true;
    this.#askedAt = clock.now();
    try {
      for await (const event of this.#member.list(this.#lookup, scope.signal)) {
        if (event.type === 'page') this.#due = event.resourceVersion;
      }
    } catch (error) {
      this.#due = undefined;
      log.debug(`cannot tell how far a watch of ${this.#member.name} lags: ${FedError.from(error).message}`);
    } finally {
      this.#isAsking = false;
    }
  }
}
