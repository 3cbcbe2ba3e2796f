import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { thingsToTry } from '../demo/shop.ts';
import { outputOf, Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));
const timeout = 240_000;

/** Starts the demo as the foreground job of a shell would be, with a temporary directory of its own. */
function startDemo(...flags: string[]) {
  // Short, because the path of a socket file inside it may not pass about 100 bytes.
  const sandbox = new Sandbox('/tmp/demo-');
  onTestFinished(() => sandbox.stop());
  // Not `npm run demo`, which would also rebuild dist/ under any other fleet that is running from it.
  const child = sandbox.spawn('node', ['--import=tsx', 'test/demo/main.ts', ...flags], {
    cwd: root,
    env: { ...process.env, TMPDIR: sandbox.dir },
  });
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (chunk) => (output += chunk));
  const ended = new AbortController();
  const closed = once(child, 'close');
  child.once('close', () => ended.abort(new Error(`the demo ended:\n${output}`)));

  const processes = async () => {
    const all = outputOf(await sandbox.run('ps', ['-Aww', '-o', 'pid=,args=']), 'ps').split('\n');
    return all.filter((line) => line.includes(`${sandbox.dir}/kubectl-fed-`));
  };
  return {
    sandbox,
    processes,
    output: () => output,
    signal: (signal: NodeJS.Signals) => process.kill(-child.pid!, signal),
    exitCode: async () => (await closed)[0],
    until: (condition: () => unknown) => waitFor(condition, { timeoutMs: timeout, signal: ended.signal }),
    leftovers: async () => [
      ...(await processes()),
      ...readdirSync(sandbox.dir).filter((name) => name.startsWith('kubectl-fed-')),
    ],
  };
}

test(
  'the demo shows a partial answer, then takes commands and faults until Ctrl-C',
  { timeout },
  async () => {
    const demo = startDemo('--keep');
    await demo.until(() => demo.output().includes('Ctrl-C stops'));
    expect(demo.output()).toMatch(/TunnelDown[^]*\[exit 3\][^]*\neu-2 +web-[^]*\[exit 0\]/);
    const [setUp] = /export KUBECONFIG=.*/.exec(demo.output())!;
    const shell = (command: string) => demo.sandbox.run('sh', ['-c', `${setUp}; ${command}`]);
    const getPods = () => shell('kubectl fed get pods -A');

    for (const [command, code] of thingsToTry) {
      expect(demo.output()).toContain(command);
      expect({ command, ...(await shell(`kubectl fed ${command}`)) }).toMatchObject({
        command,
        code,
        stdout: expect.stringMatching(/\S/),
      });
    }

    expect(await shell('fleet-fault us-1 tunnel melt')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('unknown fault "melt"'),
    });
    expect(await shell('fleet-fault us-1 tunnel refuse')).toMatchObject({ code: 0 });
    await waitFor(getPods, { until: ({ code, stderr }) => code === 3 && /us-1.*TunnelDown/.test(stderr) });
    expect(await shell('fleet-fault heal')).toMatchObject({ code: 0 });
    await waitFor(getPods, { until: ({ code }) => code === 0 });

    expect((await demo.processes()).filter((line) => line.includes('fed-agent'))).toHaveLength(4);
    demo.signal('SIGINT');
    expect(await demo.exitCode()).toBe(130);
    expect(await demo.leftovers()).toEqual([]);
  },
);

test.for([
  ['SIGINT', 130],
  ['SIGTERM', 143],
  ['SIGKILL', null],
] as const)('%s during start-up leaves no process or directory', async ([signal, code]) => {
  const demo = startDemo();
  await demo.until(async () => (await demo.processes()).some((line) => line.includes('kube-apiserver')));
  demo.signal(signal);
  expect(await demo.exitCode()).toBe(code);
  expect(await demo.leftovers()).toEqual([]);
  expect(demo.output()).not.toMatch(/^\s+at /m);
});
