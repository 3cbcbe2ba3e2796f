import { cpus } from 'node:os';
import { benchApplying } from './applying.ts';
import { benchCrowding } from './crowding.ts';
import { benchDetection } from './detection.ts';
import { benchDiagnosing } from './diagnosing.ts';
import { benchDownloading } from './downloading.ts';
import { benchGrowing } from './growing.ts';
import { benchIdling } from './idling.ts';
import { benchMemory } from './memory.ts';
import { benchPlacing } from './placing.ts';
import { benchReadingJson } from './reading-json.ts';
import { benchReading } from './reading.ts';
import { benchRolling } from './rolling.ts';
import { benchScale, benchScaleInPairs } from './scale.ts';
import { benchStarting } from './starting.ts';
import { benchStopping } from './stopping.ts';
import { benchTakeover } from './takeover.ts';
import { benchWatching } from './watching.ts';

const benchmarks: Record<string, () => Promise<void>> = {
  reading: benchReading,
  'reading-json': benchReadingJson,
  starting: benchStarting,
  downloading: benchDownloading,
  growing: benchGrowing,
  detection: benchDetection,
  diagnosing: benchDiagnosing,
  memory: benchMemory,
  crowding: benchCrowding,
  idling: benchIdling,
  watching: benchWatching,
  applying: benchApplying,
  placing: benchPlacing,
  takeover: benchTakeover,
  stopping: benchStopping,
  rolling: benchRolling,
  scale: benchScale,
  pairs: benchScaleInPairs,
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(benchmarks);
const unknown = chosen.find((name) => !Object.hasOwn(benchmarks, name));
if (unknown) {
  console.error(`no benchmark "${unknown}"; there are: ${Object.keys(benchmarks).join(', ')}`);
  process.exit(2);
}

console.log(`${cpus().length} cores, ${process.platform} ${process.arch}, Node.js ${process.version}`);
for (const name of chosen) {
  console.log(`\n${name}`);
  await benchmarks[name]!();
}
