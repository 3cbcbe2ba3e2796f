/** Writes random pods straight to a member's API server, and keeps the ledger of what it held. */
import type { ApiServer } from '../api-server.ts';
import type { Random } from '../random.ts';
import type { Ledger, State } from './ledger.ts';

/** Few, so that names are used again. */
const names = ['a', 'b', 'c', 'd', 'e', 'f'];
const edits = ['label', 'label', 'note', 'timestamp', 'timestamp', 'delete', 'recreate'] as const;

export function stateOf(pods): State {
  const entries = pods.map(({ metadata: { name, uid, labels }, status }) => [
    name,
    { uid, label: Number(labels.write), note: Number(status.message) },
  ]);
  return Object.fromEntries(entries);
}

export class Writer {
  readonly #api: ApiServer;
  readonly #ledger: Ledger;
  readonly #random: Random;
  readonly #now: () => number;
  #writes = 0;

  constructor(api: ApiServer, ledger: Ledger, random: Random, now: () => number) {
    [this.#api, this.#ledger, this.#random, this.#now] = [api, ledger, random, now];
    for (const name of this.#pods.keys()) this.#create(name);
    this.record();
  }

  write(): void {
    const name = this.#random.pick(names);
    const pod = this.#pods.get(name) as { metadata: { name: string }; status: object } | undefined;
    const edit = this.#random.pick(edits);
    const write = `${++this.#writes}`;
    const put = (fields: object) => this.#api.put('pods', { ...pod!, ...fields });
    if (!pod) this.#create(name);
    else if (edit === 'label') put({ metadata: { ...pod.metadata, labels: { write } } });
    else if (edit === 'note') put({ status: { ...pod.status, message: write } });
    else if (edit === 'timestamp') put({ status: { ...pod.status, startTime: new Date().toISOString() } });
    else this.#api.remove('pods', name);
    this.record();
    if (!pod || edit !== 'recreate') return;
    this.#create(name);
    this.record();
  }

  /** Notes what the member holds now. */
  record(): void {
    this.#ledger.record(this.#now(), stateOf([...this.#pods.values()]));
  }

  get #pods() {
    return this.#api.collection('pods').objects;
  }

  #create(name: string): void {
    const write = `${++this.#writes}`;
    this.#api.put('pods', {
      metadata: { name, namespace: 'default', labels: { write } },
      status: { message: write, startTime: new Date().toISOString() },
    });
  }
}
