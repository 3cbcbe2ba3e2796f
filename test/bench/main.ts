import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { benchApplying } from './applying.ts';
import { benchComparing } from './comparing.ts';
import { benchCrowding } from './crowding.ts';
import { benchDescribing } from './describing.ts';
import { benchDetection } from './detection.ts';
import { benchDiagnosing } from './diagnosing.ts';
import { benchDownloading } from './downloading.ts';
import { benchFormatting } from './formatting.ts';
import { benchGranting } from './granting.ts';
import { benchGrowing } from './growing.ts';
import { benchHistory, historySize } from './history.ts';
import { benchIdling } from './idling.ts';
import { benchLinking } from './linking.ts';
import { benchMemory } from './memory.ts';
import { benchPlacing } from './placing.ts';
import { benchReadingJson } from './reading-json.ts';
import { benchReading } from './reading.ts';
import { benchScanning } from './scanning.ts';
import { benchStarting } from './starting.ts';
import { benchStopping } from './stopping.ts';
import { benchSwarm, scenarioNames } from './swarm/index.ts';
import { benchWaiting } from './waiting.ts';
import { benchWatching } from './watching.ts';

const benchmarks: Record<string, () => Promise<void>> = {
  reading: benchReading,
  'reading-json': benchReadingJson,
  comparing: benchComparing,
  formatting: benchFormatting,
  linking: benchLinking,
  scanning: benchScanning,
  starting: benchStarting,
  downloading: benchDownloading,
  growing: benchGrowing,
  granting: benchGranting,
  diagnosing: benchDiagnosing,
  describing: () => benchDescribing(clusters),
  memory: benchMemory,
  history: () => benchHistory(historySize),
  'history-large': () => benchHistory(10 * historySize),
  crowding: benchCrowding,
  idling: benchIdling,
  watching: benchWatching,
  waiting: benchWaiting,
  applying: benchApplying,
  placing: benchPlacing,
  stopping: benchStopping,
};

/** The name `hub` stands for these, which are run several times. */
const ofHub = ['detection', ...scenarioNames];
const known = [...Object.keys(benchmarks), ...ofHub];

function fail(message: string): never {
  console.error(message);
  process.exit(2);
}

const number = { type: 'string' } as const;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: number, clusters: number, agents: number, seconds: number },
});
function count(flag: keyof typeof values): number | undefined {
  const text = values[flag];
  if (text === undefined) return undefined;
  return /^[1-9]\d*$/.test(text) ? Number(text) : fail(`--${flag} takes a whole number above 0`);
}
const [runs = 3, clusters, agentsEach, seconds] = (['runs', 'clusters', 'agents', 'seconds'] as const).map(
  count,
);

const chosen =
  positionals.length > 0 ? positionals.flatMap((name) => (name === 'hub' ? ofHub : name)) : known;
const unknown = chosen.find((name) => !known.includes(name));
if (unknown) fail(`no benchmark "${unknown}"; there are: hub, ${known.join(', ')}`);

console.log(`${cpus().length} cores, ${process.platform} ${process.arch}, Node.js ${process.version}`);
for (const name of chosen.filter((one) => !ofHub.includes(one))) {
  console.log(`\n${name}`);
  await benchmarks[name]!();
}
if (chosen.includes('detection')) await benchDetection(runs);
await benchSwarm(
  chosen.flatMap((name) => scenarioNames.filter((scenario) => scenario === name)),
  { runs, clusters, agentsEach, ms: seconds && seconds * 1000 },
);
