import { createHash } from 'node:crypto';
import { Notifier } from '../../../shared/base/runtime.ts';

export const keyBytes = 32;

export interface Key {
  /** 16 hexadecimal digits. They are derived from the key, so a known ID never stands for a wrong key. */
  id: string;
  secret: Buffer;
}

export const toKey = (secret: Buffer): Key => ({
  id: createHash('sha256').update('kubectl-fed store key').update(secret).digest('hex').slice(0, 16),
  secret,
});

/** The keys that this replica has seen. It never forgets one, since files may have been written under it. */
export class Keyring {
  readonly keys = new Map<string, Key>();
  /** Notified when a key is added. */
  readonly changes = new Notifier();
  /** Why the keys are not safe in their Secret, if they are not. */
  fault: string | undefined;

  constructor(secrets: Buffer[] = []) {
    this.add(secrets);
  }

  /** The key for new files. Any will do, since every replica learns all of them. */
  get current(): Key | undefined {
    return [...this.keys.values()].at(0);
  }

  add(secrets: Buffer[]): void {
    const before = this.keys.size;
    for (const key of secrets.map(toKey)) this.keys.set(key.id, key);
    if (this.keys.size > before) this.changes.notify();
  }
}
