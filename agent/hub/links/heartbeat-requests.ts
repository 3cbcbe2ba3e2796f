import { randomUUID } from 'node:crypto';
import { FedError } from '../../../shared/base/errors.ts';
import { abortable, Notifier, Scope } from '../../../shared/base/runtime.ts';
import type { Claims, Findings, LeasesReport } from '../../../shared/tunnel/messages.ts';
import type { Peers, Replica } from '../peers/index.ts';

interface Answers {
  diagnose: Findings;
  readLeases: LeasesReport;
}

type Kind = keyof Answers;

interface Pending {
  id: string;
  isCollected: boolean;
  answer?: Answers[Kind];
  changes: Notifier;
}

type Progress = { type: 'collected' } | { type: 'answer'; answer: Answers[Kind] };

/**
 * Asks an agent that has no tunnel: the reply to one heartbeat carries the request, and a later one the answer. Each of
 * those may land on any replica, so every replica is given the request.
 */
export class HeartbeatRequests {
  readonly #peers: Peers;
  readonly #pending = new Map<string, Pending>();

  constructor(peers: Peers) {
    this.#peers = peers;
    peers.provide('ask-heartbeat', ({ input }, signal) => {
      const { key, id } = input as { key: string; id: string };
      return this.#await(key, id, signal);
    });
  }

  /** `onCollected` is called when the request is first sent. The request is withdrawn when the signal aborts. */
  async ask<K extends Kind>(
    agent: Claims,
    kind: K,
    signal: AbortSignal,
    onCollected?: () => void,
  ): Promise<Answers[K]> {
    const peers = this.#peers;
    using scope = new Scope(signal);
    const call = { service: 'ask-heartbeat', input: { key: keyOf(agent, kind), id: randomUUID() } };
    async function askAt(replica: Replica): Promise<Answers[K]> {
      for await (const progress of peers.call(replica, call, scope.signal) as AsyncIterable<Progress>) {
        if (progress.type === 'answer') return progress.answer as Answers[K];
        onCollected?.();
        // The request is repeated until it is answered, and its deadline must not move each time.
        onCollected = undefined;
      }
      throw new FedError('ProtocolError', 'a hub replica ended a call without an answer');
    }
    const { self, others } = peers.membership;
    return await abortable(Promise.any([self, ...others].map(askAt)), signal);
  }

  /** Takes the answer that a heartbeat brought, if any, and returns the request ID to put in its reply. */
  exchange<K extends Kind>(agent: Claims, kind: K, answer: Answers[K] | undefined): string | undefined {
    const pending = this.#pending.size > 0 ? this.#pending.get(keyOf(agent, kind)) : undefined;
    if (!pending) return undefined;
    if (answer?.id === pending.id) pending.answer = answer;
    pending.isCollected = true;
    pending.changes.notify();
    return pending.answer ? undefined : pending.id;
  }

  async *#await(key: string, id: string, signal: AbortSignal): AsyncGenerator<Progress> {
    const pending: Pending = { id, isCollected: false, changes: new Notifier() };
    this.#pending.set(key, pending);
    try {
      await pending.changes.until(() => pending.isCollected, signal);
      yield { type: 'collected' };
      await pending.changes.until(() => pending.answer !== undefined, signal);
      if (pending.answer) yield { type: 'answer', answer: pending.answer };
    } finally {
      if (this.#pending.get(key) === pending) this.#pending.delete(key);
    }
  }
}

function keyOf({ sub, agent }: Claims, kind: Kind): string {
  return `${kind} ${sub} ${agent}`;
}
