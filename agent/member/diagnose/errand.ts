import type { Check } from '../../../shared/diagnose/check.ts';
import { failedWith } from '../../../shared/diagnose/outcome.ts';
import type { Findings } from '../../../shared/tunnel/messages.ts';

/** A diagnosis that the hub asked for in a heartbeat's reply. The hub repeats its request until it has the answer. */
export class Errand {
  /** What the next heartbeat carries. */
  findings: Findings | undefined;
  readonly #examine: () => Promise<Check[]>;
  readonly #onDone: () => void;
  #id: string | undefined;
  #isRunning = false;

  constructor(examine: () => Promise<Check[]>, onDone: () => void) {
    this.#examine = examine;
    this.#onDone = onDone;
  }

  /** `id` is from the reply to a heartbeat, which carried `sent`. */
  async hear(id: string | undefined, sent: Findings | undefined): Promise<void> {
    if (sent === this.findings) this.findings = undefined;
    if (id === undefined || id === this.#id || this.#isRunning) return;
    this.#id = id;
    this.#isRunning = true;
    // Nobody awaits this, so an error would end the agent.
    const checks = await this.#examine().catch((error: unknown) => [
      failedWith({ id: 'api-read', hop: 'agent' }, error),
    ]);
    this.findings = { id, checks };
    this.#isRunning = false;
    this.#onDone();
  }
}
