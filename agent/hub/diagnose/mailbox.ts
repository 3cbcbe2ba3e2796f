import { randomUUID } from 'node:crypto';

interface Request<Answer> {
  id: string;
  onCollected(): void;
  resolve(answer: Answer): void;
}

/** The way to an agent that has no tunnel: a request waits here for a heartbeat, and a later one brings the answer. */
export class Mailbox<Answer extends { id: string }> {
  #request: Request<Answer> | undefined;

  /** Resolves with the agent's answer. The request is withdrawn when the signal aborts, and then it never does. */
  ask(onCollected: () => void, signal: AbortSignal): Promise<Answer> {
    return new Promise((resolve) => {
      if (signal.aborted) return;
      const request = (this.#request = { id: randomUUID(), onCollected, resolve });
      signal.addEventListener('abort', () => {
        if (this.#request === request) this.#request = undefined;
      });
    });
  }

  /** Takes what a heartbeat brought, and gives the request for its reply. */
  exchange(answer: Answer | undefined): string | undefined {
    const request = this.#request;
    if (!request) return undefined;
    if (answer?.id === request.id) {
      this.#request = undefined;
      request.resolve(answer);
      return undefined;
    }
    request.onCollected();
    // The reply may be lost, so the request stays. Its deadline must not move each time.
    request.onCollected = () => {};
    return request.id;
  }
}
