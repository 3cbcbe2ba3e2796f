import { randomBytes } from 'node:crypto';
import type { Notifier } from '../../shared/base/notifier.ts';
import { Scope } from '../../shared/base/scope.ts';
import { markBytes } from '../../shared/member/resource-version.ts';
import type { Tunnel } from '../../shared/tunnel/tunnel.ts';
import type { AgentLink } from './health/agent-link.ts';

/**
 * Marks for the versions of a 0.1.0 agent, which keeps no observation. The hub's own stands in: one tunnel, for as
 * long as every probe through it succeeds.
 */
export class TunnelMarks {
  readonly #marks = new WeakMap<Tunnel, string>();
  readonly #changes: Notifier;

  /** `changes` is notified when a probe's outcome changes. */
  constructor(changes: Notifier) {
    this.#changes = changes;
  }

  of(link: AgentLink, tunnel: Tunnel): string {
    const known = this.#marks.get(tunnel);
    if (known !== undefined) return known;
    const mark = randomBytes(markBytes).toString('base64url');
    this.#marks.set(tunnel, mark);
    const unbroken = new Scope(tunnel.closed);
    this.#changes.listen(() => {
      if (link.signals.probe?.ok !== false) return;
      this.#marks.delete(tunnel);
      unbroken.abort();
    }, unbroken.signal);
    return mark;
  }
}
