import { outputOf } from '../harness/sandbox.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { podCount } from './shop.ts';

interface Expected {
  code: number;
  /** The clusters that have rows in the table. */
  rows?: string[];
  /** Words that stdout must hold. */
  shows?: string[];
  /** Words that stderr must hold. */
  warns?: string[];
}

const everyone = ['eu-1', 'eu-2', 'us-1'];
const getPods = ['get', 'pods', '-n', 'shop'];

const say = (text: string) => console.log(`\n# ${text}`);

/** Shows real commands with their real output, and throws when one does not do what the narration says. */
export async function tour(fleet: Fleet): Promise<void> {
  const show = (args: string[], expected: Expected) => showCommand(fleet, args, expected);
  const broken = fleet.member('eu-2');
  await untilSettled(fleet);

  say('Each member has dialled out to the hub, and is Ready.');
  await show(['clusters'], { code: 0, rows: everyone });

  say('One table for the whole fleet. Exit 0 says that every cluster answered.');
  await show(getPods, { code: 0, rows: everyone });

  say(
    'What is broken anywhere? One bad image in two clusters is one row. Exit 4 says that there are problems.',
  );
  await show(['problems', '--older-than', '0'], {
    code: 4,
    shows: ['CrashLoopBackOff', 'ImagePullBackOff', 'Unschedulable', 'eu-1,us-1'],
  });

  say('Is the Deployment the same everywhere?');
  await show(['diff', 'deploy/web', '-n', 'shop'], { code: 4, shows: ['web:1.4', 'LOG_LEVEL'] });

  say('Somebody labels it in two clusters. What has changed, and which tool did it?');
  const changes = ['changes', 'deploy', '-n', 'shop', '--since', await timeOfSync(fleet)];
  for (const name of ['eu-1', 'eu-2'])
    outputOf(await fleet.member(name).kubectl(['label', 'deploy/web', '-n', 'shop', 'tier=front']), 'label');
  await waitFor(async () => (await fleet.fed(changes)).stdout.includes('eu-1,eu-2'), {
    what: 'the new labels',
    signal: fleet.sandbox.signal,
  });
  await show(changes, { code: 0, shows: ['kubectl-label', 'labels.tier'] });

  say("Now eu-2's tunnel breaks, while its heartbeats still arrive. The hub tells the two apart.");
  broken.relays.tunnel.refuse();
  await fleet.waitForState('eu-2', 'TunnelDown');
  await show(['clusters'], { code: 0, rows: everyone });

  say("The others still answer, eu-2's last-known rows are marked, and exit 3 tells a script so.");
  await show(getPods, { code: 3, rows: everyone, warns: ['eu-2', 'stale', 'TunnelDown'] });

  say('With live rows only, eu-2 is named as missing.');
  await show([...getPods, '--max-stale', '0'], {
    code: 3,
    rows: ['eu-1', 'us-1'],
    warns: ['eu-2', 'missing'],
  });

  say('The network heals, and the agent comes back unaided.');
  await broken.heal();
  await fleet.waitForState('eu-2', 'Ready');
  await show(getPods, { code: 0, rows: everyone });
}

/** Waits until the node has given every pod a status, and the hub remembers that. */
async function untilSettled(fleet: Fleet): Promise<void> {
  const states = '-o=jsonpath={range .items[*]}{.status.conditions[0].type}{"\\n"}{end}';
  await waitFor(() => fleet.fed([...getPods, '--cached', states]), {
    what: "the shop's pods",
    until: ({ stdout }) => stdout.match(/PodScheduled/g)?.length === podCount,
    signal: fleet.sandbox.signal,
  });
}

/** Returns a time since which the hub has followed the Deployments of every cluster. */
async function timeOfSync(fleet: Fleet): Promise<string> {
  await waitFor(() => fleet.fed(['changes', 'deploy', '--since', '1ms']), {
    what: "the hub's history",
    until: ({ code }) => code === 0,
    signal: fleet.sandbox.signal,
  });
  return new Date().toISOString();
}

async function showCommand(
  fleet: Fleet,
  args: string[],
  { code, rows, shows = [], warns = [] }: Expected,
): Promise<void> {
  const command = `kubectl fed ${args.join(' ')}`;
  console.log(`$ ${command}`);
  const result = await fleet.fed(args);
  console.log(`${result.stdout}${result.stderr}[exit ${result.code}]`);

  if (result.code !== code) throw new Error(`\`${command}\` should have exited with ${code}`);
  const lines = result.stdout.trimEnd().split('\n').slice(1);
  const shown = [...new Set(lines.map((line) => line.split(' ')[0]!))].sort();
  if (rows && shown.join() !== rows.join()) {
    throw new Error(`\`${command}\` should have shown rows for ${rows.join(', ')}`);
  }
  const unshown = shows.find((word) => !result.stdout.includes(word));
  if (unshown) throw new Error(`\`${command}\` should have shown ${unshown}`);
  const unsaid = warns.find((word) => !result.stderr.includes(word));
  if (unsaid) throw new Error(`\`${command}\` should have warned of ${unsaid}`);
}
