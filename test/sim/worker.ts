import './platform.ts';
import { parentPort } from 'node:worker_threads';
import { runSeed } from './run-seed.ts';

parentPort!.on(
  'message',
  ({ seed, faults }) => void runSeed(seed, faults).then((run) => parentPort!.postMessage(run)),
);
