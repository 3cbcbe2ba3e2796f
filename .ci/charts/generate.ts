import { fileURLToPath } from 'node:url';
import { hubChart } from './hub.ts';
import { memberChart } from './member.ts';

export const chartsDir = fileURLToPath(new URL('../../manifests/charts', import.meta.url));

/** The text of every file in `chartsDir`, by its path there. */
export function generateCharts(): Record<string, string> {
  return { ...hubChart(), ...memberChart() };
}
