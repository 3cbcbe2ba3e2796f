// Loaded into a process of the product. On SIGUSR2 it appends what the process holds to a file named for its id.
// Resident memory alone follows the collector's moods, and would hide a slow leak.
import { appendFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

process.on('SIGUSR2', () => {
  const descriptors = readdirSync('/dev/fd').length;
  // Buffers that the first collection finds dead are still counted until the second.
  collect();
  collect();
  const { heapUsed, external, rss } = process.memoryUsage();
  const sample = { liveMB: (heapUsed + external) / 1e6, residentMB: rss / 1e6, descriptors };
  appendFileSync(join(process.env.HOME, 'logs', `usage-${process.pid}.jsonl`), `${JSON.stringify(sample)}\n`);
});
