import { type Ledger, spansOf, type State } from './ledger.ts';

/** One cluster as the reader of a watch knows it, with each event judged against the member's writes. */
export class Mirror {
  readonly objects: State = new Map();
  /** As last told. */
  state?: string;
  readonly #ledger: Ledger;
  /** For each name, the latest write that was shown, a delete too. */
  readonly #latest = new Map<string, number>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Applies an event of `watch -o json`, and returns what is wrong with it. */
  take({ type, state, object }): string | undefined {
    if (type === 'CLUSTER') return this.#enter(state);
    const { name } = object.metadata;
    const held = this.objects.get(name);
    const fault = type === 'DELETED' ? this.#delete(name) : this.#set(name, Number(object.data.write));
    if ((type === 'ADDED') === (held !== undefined))
      return `${type} ${name}, which was ${held === undefined ? 'not there' : 'there already'}`;
    return fault && `${type} ${name}, ${fault}`;
  }

  #enter(state: string): string | undefined {
    this.state = state;
    if (state === 'removed') return 'removed, though it never left the fleet';
    if (state === 'fresh' && spansOf(this.#ledger, this.objects).length === 0)
      return 'fresh, with objects that the member never held together';
  }

  #delete(name: string): string | undefined {
    const held = this.objects.get(name) ?? Infinity;
    this.objects.delete(name);
    const number = this.#ledger.findIndex(
      (write, index) => index > held && write.name === name && write.verb === 'delete',
    );
    if (number < 0) return 'which nobody deleted';
    this.#latest.set(name, number);
  }

  #set(name: string, number: number): string | undefined {
    const latest = this.#latest.get(name) ?? -1;
    this.objects.set(name, number);
    this.#latest.set(name, number);
    const write = this.#ledger[number];
    if (write?.name !== name || write.verb === 'delete') return 'in a version that nobody wrote';
    if (number <= latest) return `as of write ${number}, after write ${latest} was shown`;
  }
}
