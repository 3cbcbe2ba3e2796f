/** For each of one cluster's files, the latest moment for which it is needed. */
export function neededUntil<File extends { label: string }>(files: readonly File[]): Map<File, number> {
  return new Map(files.map((file) => [file, Infinity]));
}
