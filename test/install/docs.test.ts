import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseCommandLine } from '../../plugin/cli/parse.ts';
import { commands } from '../../plugin/commands/index.ts';
import { hasShape } from '../docs/has-shape.ts';
import { type Block, readPages } from '../docs/read-pages.ts';
import { readSteps } from '../docs/read-steps.ts';
import { type DocsFleet, startDocsFleet } from '../docs/start-docs-fleet.ts';
import { linkProduct } from '../harness/link-product.ts';
import { outputOf, Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';

/** A block that holds one of these texts is not run, for the reason beside it. Every other one is. */
const cannotRun = {
  'npm ci': 'needs the npm registry; install.test.ts and demo.test.ts do the same',
  'npx vitest': 'needs the checkout, and runs tests',
  'npm run sim': 'needs the checkout, and takes minutes; npm test runs a few seeds',
  'npm run bench': 'needs the checkout, and a machine with no other fleet',
  'docker build': 'needs a container engine and an image registry',
  'skopeo copy': 'needs an image registry',
  'helm install': 'needs clusters with no fleet; helm.test.ts installs both charts',
  'kubectl krew': 'needs krew; install.test.ts takes its steps',
  '--expose loadbalancer': "needs a cloud's load balancer, and a kubelet to run the hub",
  'kubectl create -f fed-base.yaml': 'needs a second, empty control plane; restore.test.ts runs it',
  '--at 15m': 'needs a fleet of that age; describe.test.ts asks about its own past',
  '--store s3://': 'needs a bucket',
  'kubectl fed uninstall': 'asks at a terminal; restore.test.ts runs it with --yes',
};

/** Any other language, or none, counts as shell, so that no example is overlooked. */
const notShell = ['text', 'json', 'yaml', 'ts'];

const blocks = readPages().flatMap((page) => page.blocks);
const examples = blocks.filter(({ language }) => !notShell.includes(language));
const listed = examples.filter(({ text }) => Object.keys(cannotRun).some((mark) => text.includes(mark)));

/** The fleet's life, in order. A block runs in the stage that its text points to. */
function stageOf({ text }: Block) {
  if (/--replace|fed unjoin|delete namespace/.test(text)) return 'dismantled';
  if (/TunnelDown|# exits 3|-eq 3/.test(text)) return 'outage';
  return /fed apply|--edit-namespaces/.test(text) ? 'new' : 'healthy';
}
const inStage = (stage: ReturnType<typeof stageOf>) =>
  examples.filter((block) => !listed.includes(block) && stageOf(block) === stage);

/** A server, a kubeconfig or a program that is not the fleet's own could only be named in these ways. */
const leadsOutside =
  /:\/\/|\s(--server|-s|--external-hub)\b|\bPATH=|(^|[\s=<>'"(|;&])(\.\.|~|\/(?!dev\/null))/;

describe('examples that cannot be run', () => {
  let sandbox: Sandbox;
  beforeAll(() => linkProduct((sandbox = new Sandbox())));
  afterAll(() => sandbox.stop());

  test.each(Object.keys(cannotRun))('some page still has `%s`', (mark) => {
    expect(listed.some(({ text }) => text.includes(mark))).toBe(true);
  });

  // Up to the first character that is the shell's own, so splitting the words runs nothing.
  const call = /(?<=^|[\s(])(?:kubectl fed|fed-agent) (?:'[^']*'|"[^"$`]*"|\\\n|[^|<>;&#()$`'"\n])+/g;
  const calls = listed.flatMap((block) =>
    readSteps(block).flatMap(({ command }) => command.match(call) ?? []),
  );

  async function parses(line: string) {
    const split = await sandbox.run('bash', ['-fc', `printf '%s\\n' ${line}`]);
    const [program, ...args] = outputOf(split, line).trimEnd().split('\n');
    if (program === 'kubectl') return Boolean(await parseCommandLine(args.slice(1), commands));
    // It reads its kubeconfig after its flags, and before it listens or dials.
    const absent = sandbox.path('absent');
    return (await sandbox.run(program, [...args, `--kubeconfig=${absent}`])).stderr.includes(absent);
  }

  test.each(calls.map((line) => line.trim()))('`%s` parses', async (line) => {
    expect(await parses(line)).toBe(true);
  });
});

describe('examples on the fleet', () => {
  let fleet: DocsFleet;
  beforeAll(async () => void (fleet = await startDocsFleet()));
  afterAll(() => fleet?.stop());

  async function run(block: Block) {
    const steps = readSteps(block);
    for (const { command } of steps) expect(command, 'it may leave the fleet').not.toMatch(leadsOutside);
    using shell = fleet.startShell(block.place);
    for (const { command, code, shown } of steps) {
      const result = await shell.run(fleet.fillIn(command));
      const output = result.stdout + result.stderr;
      const transcript = `$ ${command}\n${output}`;
      expect.soft(result.code, transcript).toBe(code);
      expect.soft(!shown || hasShape(output, shown), `the page differs from\n${transcript}`).toBe(true);
    }
  }

  describe('before anything is placed', () => {
    test.each(inStage('new'))('$place', run);
  });

  describe('while all is well', () => {
    beforeAll(async () => {
      await fleet.deployWeb();
      // The hub's memory follows the members a moment behind.
      await waitFor(async () => {
        const { code, stdout } = await fleet.fed(['get', 'pods,deploy', '-A', '--cached', '-o', 'name']);
        return code === 0 && stdout.match(/\/web/g)?.length === 6;
      });
    });

    test.each(inStage('healthy'))('$place', run);

    // A kuberc, of kind Preference, is a file of kubectl's and no object of a cluster.
    test.each(
      blocks.filter(({ language, text }) => language === 'yaml' && /^kind: (?!Preference$)/m.test(text)),
    )('the control plane accepts the object of $place', async ({ text }) => {
      const result = await fleet.kubectl(['apply', '--dry-run=server', '-f', '-'], { stdin: text });
      expect(outputOf(result, 'kubectl apply')).toContain('(server dry run)');
    });
  });

  describe("while eu-2's tunnel is refused", () => {
    beforeAll(async () => {
      fleet.member('eu-2').relays.tunnel.refuse();
      await fleet.waitForState('eu-2', 'TunnelDown', { reason: 'ConnectionRefused' });
    });
    afterAll(() => fleet.heal());

    test.each(inStage('outage'))('$place', run);
  });

  describe('last, as they take the fleet apart', () => {
    // From the least harm to the most.
    const harm = ({ text }: Block) => Number(text.includes('delete namespace'));
    test.each(inStage('dismantled').sort((a, b) => harm(a) - harm(b)))('$place', run);
  });
});
