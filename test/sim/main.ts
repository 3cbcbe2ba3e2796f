import { buildSimulation } from './build.ts';

await import(await buildSimulation());
