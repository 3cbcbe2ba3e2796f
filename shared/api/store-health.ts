import type { BucketSettings } from './store-settings.ts';

/** Why a replica's store does not work as it should, the gravest first. */
export const storeProblems = [
  'BadConfig',
  'NoKey',
  'Unavailable',
  'Full',
  'NotMirrored',
  'UnknownKey',
  'CorruptFile',
] as const;

export interface StoreProblem {
  reason: (typeof storeProblems)[number];
  /** One line that names the cause. It holds no credentials. */
  message: string;
}

/** What one replica knows of the place where it keeps last-known data. */
export interface StoreHealth {
  kind: 'directory' | 's3';
  /** The bucket that the rest is about. The directory has none. */
  settings?: BucketSettings;
  /** False until this place has been tried. Only then does the lack of a problem mean that it works. */
  isChecked: boolean;
  /** The size of the files that the hub can read. With a bucket, every replica counts all of them. */
  bytes: number;
  /** `--store-size`, in bytes. */
  limit: number;
  problem?: StoreProblem;
}
