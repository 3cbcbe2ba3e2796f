import { chmodSync } from 'node:fs';
import { outputOf } from '../harness/sandbox.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { note, race, report } from './measure.ts';
import { memberNames } from './reading-fleet.ts';

const milliseconds = (ms: number) => `${ms.toFixed(0)} ms`;

/** Commands that do little, beside an empty Node.js script that is started in the same way. */
export async function benchStarting(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: memberNames.map((name) => ({ name, controllers: false })),
  });
  const { sandbox } = fleet;
  const run = (line: string, expected: string) => async () => {
    const [command = '', ...args] = line.split(' ');
    const output = outputOf(
      await sandbox.run(command, args, { env: { KUBECONFIG: fleet.kubeconfig } }),
      line,
    );
    if (!output.includes(expected)) throw new Error(`${line} did not print "${expected}":\n${output}`);
  };
  try {
    chmodSync(sandbox.write('bin/kubectl-empty', '#!/usr/bin/env node\n'), 0o700);
    const times = await race(
      {
        script: run('kubectl-empty', ''),
        plugin: run('kubectl empty', ''),
        help: run('kubectl fed --help', 'Examples:'),
        completion: run('kubectl_complete-fed get --all-n', '--all-namespaces'),
        namespaces: run('kubectl fed get ns', 'us-2'),
      },
      21,
    );
    note('an empty Node.js script', milliseconds(times.script));
    note('the same, started by kubectl', milliseconds(times.plugin));
    for (const [what, ms, empty, target] of [
      ['kubectl fed --help', times.help, times.plugin, 60],
      ['completing a flag', times.completion, times.script, 60],
      ['kubectl fed get ns', times.namespaces, times.plugin, 300],
    ] as const) {
      const beside = `${milliseconds(ms - empty)} over the empty script (${milliseconds(empty)}), target ${target}`;
      report(what, milliseconds(ms), beside, ms - empty <= target);
    }
  } finally {
    await fleet.stop();
  }
}
