export const exitCode = {
  ok: 0,
  /** No usable answer. */
  failed: 1,
  usage: 2,
  /** Usable, but some cluster is stale or missing. */
  partial: 3,
  /** A check is false. */
  checkFailed: 4,
  /** What a shell reports after Ctrl-C. */
  interrupted: 130,
} as const;

export type ExitCode = (typeof exitCode)[keyof typeof exitCode];
