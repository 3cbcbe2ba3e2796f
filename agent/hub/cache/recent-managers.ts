import { parseJson, stringifyJson } from '../../../shared/base/json.ts';
import { listAt, valueAt } from '../../../shared/kube/live-object.ts';
import type { AppliedChange } from './cached-list.ts';

/** Allows for a member whose clock is behind the hub's. */
const skewMs = 60_000;
/** This holds the managed fields of over a thousand pods. Changes beyond it are recorded without a manager. */
const maxLength = 4 << 20;

/** The managed fields of the objects in a new list that were written during the gap before it, until they are compared. */
export class RecentManagers {
  readonly #sinceMs: number;
  readonly #byKey = new Map<string, string>();
  #length = 0;

  constructor(sinceMs: number) {
    this.#sinceMs = sinceMs - skewMs;
  }

  add(rows: AppliedChange[]): void {
    const isRecent = (entry: unknown): boolean => Date.parse(String(valueAt(entry, 'time'))) >= this.#sinceMs;
    for (const { key, managedFields } of rows) {
      if (this.#length >= maxLength || !listAt(managedFields).some(isRecent)) continue;
      const json = stringifyJson(managedFields);
      this.#length += key.length + json.length;
      this.#byKey.set(key, json);
    }
  }

  of(key: string): unknown {
    const json = this.#byKey.get(key);
    return json && parseJson(json);
  }
}
