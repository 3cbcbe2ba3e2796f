import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import type { Fleet } from '../harness/start-fleet.ts';
import { applyFault, faultHelp } from './apply-fault.ts';
import { imageHelp } from './play-node.ts';
import { thingsToTry } from './shop.ts';

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Tells the user how to reach the fleet, and takes `fleet-fault` commands until the fleet is stopped. */
export async function keepFleet(fleet: Fleet): Promise<void> {
  const { sandbox } = fleet;
  const apply = (line: string) => applyFault(fleet, line.replace(/^\s*fleet-fault/, '').match(/\S+/g) ?? []);

  // A socket file in the fleet's private directory, so that only this user can break things.
  const server = createServer((request, response) => {
    text(request)
      .then(apply)
      .then(
        (answer) => response.end(answer),
        (error: Error) => response.writeHead(400).end(error.message),
      );
  });
  await once(server.listen(sandbox.path('faults.sock')), 'listening');
  sandbox.defer(() => server.close());
  sandbox.link('fleet-fault', fileURLToPath(new URL('fleet-fault.js', import.meta.url)));

  // A job in the background is suspended when it reads the terminal, and the relays with it.
  const interactive = process.stdin.isTTY && process.stdout.isTTY;
  if (interactive) {
    createInterface({ input: process.stdin, terminal: false, signal: sandbox.signal }).on('line', (line) => {
      apply(line).then(console.log, (error: Error) => console.error(error.message));
    });
  }

  console.log(`
The fleet is up. In another shell, this gives you kubectl, the plugin and the admin's kubeconfig:

  export KUBECONFIG=${quote(fleet.kubeconfig)} PATH=${quote(sandbox.bin)}:"$PATH"

Contexts: control-plane (current), ${[...fleet.members.keys()].sort().join(', ')}.
A user with no rights yet, to try \`kubectl fed grant --user alice\`: ${fleet.kubeconfigs.alice}
Logs: ${sandbox.path('logs')}

Things to try:

${thingsToTry.map(([command]) => `  kubectl fed ${command}`).join('\n')}

${imageHelp}

Break and heal things from that shell${interactive ? ', or by typing here' : ''}:

${faultHelp}

Ctrl-C stops the fleet and removes its files.`);
  if (!sandbox.signal.aborted) await once(sandbox.signal, 'abort');
}
