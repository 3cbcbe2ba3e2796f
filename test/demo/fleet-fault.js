#!/usr/bin/env node
// Sends its arguments to the demo whose bin/ it was started from.
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';

const socketPath = join(process.argv[1], '../../faults.sock');
try {
  const sent = request({ socketPath, method: 'POST' }).end(process.argv.slice(2).join(' '));
  const [response] = await once(sent, 'response');
  const answer = await text(response);
  if (response.statusCode === 200) console.log(answer);
  else {
    console.error(`fleet-fault: ${answer}`);
    process.exitCode = 2;
  }
} catch (error) {
  console.error(`fleet-fault: no demo answers (${error.message}); start one with \`npm run demo -- --keep\``);
  process.exitCode = 1;
}
