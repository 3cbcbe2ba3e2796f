import { formats, memberNames, startReadingFleet } from './reading-fleet.ts';

/** Whole objects from five real members, beside one kubectl for each member, all in parallel. */
export async function benchReadingJson(): Promise<void> {
  const { fleet, fed, kubectl, floor, compare } = await startReadingFleet();
  const { json } = formats;
  try {
    await compare(kubectl(json), {
      floor: [floor(json)],
      'get pods -A -o json': [fed(json), 4],
      'get pods -A -o json --contexts': [fed(json, '--contexts', memberNames.join()), 1],
    });
  } finally {
    await fleet.stop();
  }
}
