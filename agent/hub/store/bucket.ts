import { FedError } from '../../../shared/base/errors.ts';

export interface BucketFile {
  /** `FOLDER/FILE`. */
  name: string;
  bytes: number;
}

/**
 * A place for named files that never change. A call fails with `TooLarge` if there is no room, and with `Unavailable`
 * for any other fault. Deadlines are the caller's business.
 */
export interface Bucket {
  readonly kind: 'directory' | 's3';
  /** Names the place in messages. */
  readonly location: string;
  /** When this resolves the file is durable. Until then it is absent or whole. */
  put(name: string, data: Uint8Array, signal: AbortSignal): Promise<void>;
  /** Fails with `NotFound` if there is no such file. */
  get(name: string, signal: AbortSignal): Promise<Buffer>;
  /** The files of one folder, or of all, in pages and in no order. It leaves out what has no valid name. */
  list(folder: string | undefined, signal: AbortSignal): AsyncIterable<BucketFile[]>;
  /** Succeeds if there is no such file. */
  delete(name: string, signal: AbortSignal): Promise<void>;
  /** Frees its connections. */
  close?(): void;
}

/** These need no escaping in a path or a URL, cannot be `..`, and leave room in a file system's 255 bytes. */
export const isNamePart = (text: string): boolean => /^\w[-\w.]{0,199}$/.test(text);

export function isFileName(name: string): boolean {
  const parts = name.split('/');
  return parts.length === 2 && parts.every(isNamePart);
}

export function checkName(name: string, isValid = isFileName): string {
  if (isValid(name)) return name;
  throw new FedError('BadRequest', `${JSON.stringify(name)} is not a valid name in the store`);
}
