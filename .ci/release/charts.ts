import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseDocument } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { run } from './tools.ts';

/** Writes both charts to `out`, with the release's version, and with `image` as the default if there is one. */
export function packCharts(image: string | undefined, temp: string, out: string): void {
  const { version } = manifest;
  const charts = ['hub', 'member'].map((name) => {
    const chart = join(temp, 'charts', name);
    cpSync(join('manifests/charts', name), chart, { recursive: true });
    if (image) {
      const file = join(chart, 'values.yaml');
      const values = parseDocument(readFileSync(file, 'utf8'));
      values.set('image', image);
      writeFileSync(file, values.toString({ lineWidth: 0 }));
    }
    return chart;
  });
  run('helm', [
    'package',
    ...charts,
    `--version=${version}`,
    `--app-version=${version}`,
    `--destination=${out}`,
  ]);
}
