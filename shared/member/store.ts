/**
 * A store is asked to commit only a whole list. Pages reach it unopened and are not kept here, so the store alone
 * decides what stays in memory.
 */
import { FedError } from '../base/errors.ts';
import type { ListEvent, WatchEvent } from './member.ts';

/** Why a store is out of date. */
export interface Failure {
  error: FedError;
  /** Whether the next attempt continues from the last version. Otherwise it starts with a list. */
  canResume: boolean;
  /** Whether the reflector starts over. `Reflector` says when it does. */
  isRestart: boolean;
}

/** What a reflector reports. `Loss` differs from `Failure` where the events have crossed the wire. */
export type ReflectorEvent<Loss = Failure> =
  /** A whole list follows, to replace all that is known. A `restart` or `lost` voids it. */
  | { type: 'listing' }
  | Exclude<ListEvent, { type: 'progress' }>
  | { type: 'listed'; resourceVersion: string }
  | WatchEvent
  /** What is known is stale until the next `listed` or `synced`. It is repeated for each attempt that fails. */
  | ({ type: 'lost' } & Loss);

/** A copy of one list of one member. `Result` is a promise for backpressure, or whatever the store emits. */
export interface Store<Result = void | Promise<void>, Loss = Failure> {
  /** Begins a list that replaces the store's contents once it is committed. */
  replace(): PendingList<Result>;
  /** Takes a packed page of `Change`s. */
  apply(changes: Uint8Array, resourceVersion: string): Result;
  /** The store has had every change up to now. */
  synced(resourceVersion: string): Result;
  /** The store is stale until the next commit or `synced`. */
  lost(loss: Loss): Result;
}

/** A list that is still arriving. It ends with either `commit` or `discard`. */
export interface PendingList<Result = void | Promise<void>> {
  /** Called with the size of each chunk before it is held. Throws if there is no room. */
  reserve?(bytes: number): void;
  /** Takes a packed page. Without this method, chunks are dropped as they arrive. */
  add?(page: Buffer): void;
  commit(resourceVersion: string): Result;
  discard?(): void;
}

export class StoreWriter<Result, Loss = Failure> {
  readonly #store: Store<Result, Loss>;
  #assembler = new PageAssembler();
  #list: PendingList<Result> | undefined;

  constructor(store: Store<Result, Loss>) {
    this.#store = store;
  }

  /** Returns the store's result, or undefined while a list is arriving. */
  write(event: ReflectorEvent<Loss>): Result | undefined {
    switch (event.type) {
      case 'listing':
      case 'restart':
        this.discard();
        this.#list = this.#store.replace();
        return undefined;
      case 'chunk':
        if (!this.#pending.add) return undefined;
        this.#pending.reserve?.(event.bytes.length);
        this.#assembler.add(event.bytes);
        return undefined;
      case 'page':
        this.#pending.add?.(this.#assembler.take());
        return undefined;
      case 'listed': {
        const list = this.#pending;
        if (this.#assembler.take().length > 0)
          throw new FedError('ProtocolError', 'its list ended in the middle of a page');
        this.#list = undefined;
        return list.commit(event.resourceVersion);
      }
      case 'changes':
        return this.#store.apply(event.bytes, event.resourceVersion);
      case 'synced':
        return this.#store.synced(event.resourceVersion);
      case 'lost':
        this.discard();
        return this.#store.lost(event);
    }
  }

  discard(): void {
    this.#assembler = new PageAssembler();
    this.#list?.discard?.();
    this.#list = undefined;
  }

  get #pending(): PendingList<Result> {
    return (this.#list ??= this.#store.replace());
  }
}

export class PageAssembler {
  readonly #chunks: Uint8Array[] = [];

  add(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
  }

  take(): Buffer {
    return Buffer.concat(this.#chunks.splice(0));
  }
}
