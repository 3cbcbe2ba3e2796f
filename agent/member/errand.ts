/** Work that the hub asked for in a heartbeat's reply. The hub repeats its request until it has the answer. */
export class Errand<Answer extends object> {
  /** What the next heartbeat carries. */
  answer: (Answer & { id: string }) | undefined;
  readonly #work: () => Promise<Answer>;
  readonly #answerOnFailure: (error: unknown) => Answer;
  readonly #onDone: () => void;
  #id: string | undefined;
  #isRunning = false;

  constructor(work: () => Promise<Answer>, answerOnFailure: (error: unknown) => Answer, onDone: () => void) {
    this.#work = work;
    this.#answerOnFailure = answerOnFailure;
    this.#onDone = onDone;
  }

  /** `id` is from the reply to a heartbeat, which carried `sent`. */
  async hear(id: string | undefined, sent: Answer | undefined): Promise<void> {
    if (sent === this.answer) this.answer = undefined;
    if (id === undefined || id === this.#id || this.#isRunning) return;
    this.#id = id;
    this.#isRunning = true;
    // Nobody awaits this, so an error would end the agent.
    this.answer = { id, ...(await this.#work().catch(this.#answerOnFailure)) };
    this.#isRunning = false;
    this.#onDone();
  }
}
