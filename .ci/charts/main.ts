/** Writes manifests/charts/ from manifests/hub and manifests/member. */
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { chartsDir, generateCharts } from './generate.ts';

const files = generateCharts();
rmSync(chartsDir, { recursive: true, force: true });
for (const [path, text] of Object.entries(files)) {
  mkdirSync(dirname(join(chartsDir, path)), { recursive: true });
  writeFileSync(join(chartsDir, path), text);
}
