import '../platform.ts';
import { parentPort } from 'node:worker_threads';
import { runHistorySeed } from './run-seed.ts';

parentPort!.on(
  'message',
  ({ seed }) => void runHistorySeed(seed).then((run) => parentPort!.postMessage(run)),
);
