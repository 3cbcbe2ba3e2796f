import { randomUUID } from 'node:crypto';
import type { Check } from '../../../shared/diagnose/check.ts';
import type { Findings } from '../../../shared/tunnel/messages.ts';

interface Request {
  id: string;
  onCollected(): void;
  resolve(checks: Check[]): void;
}

/** The way to an agent that has no tunnel: a request waits here for a heartbeat, and a later one brings the answer. */
export class Mailbox {
  #request: Request | undefined;

  /** Resolves with the agent's checks. The request is withdrawn when the signal aborts, and then it never does. */
  ask(onCollected: () => void, signal: AbortSignal): Promise<Check[]> {
    return new Promise((resolve) => {
      if (signal.aborted) return;
      const request = (this.#request = { id: randomUUID(), onCollected, resolve });
      signal.addEventListener('abort', () => {
        if (this.#request === request) this.#request = undefined;
      });
    });
  }

  /** Takes what a heartbeat brought, and gives the request for its reply. */
  exchange(findings: Findings | undefined): string | undefined {
    const request = this.#request;
    if (!request) return undefined;
    if (findings?.id === request.id) {
      this.#request = undefined;
      request.resolve(findings.checks);
      return undefined;
    }
    request.onCollected();
    // The reply may be lost, so the request stays. Its deadline must not move each time.
    request.onCollected = () => {};
    return request.id;
  }
}
