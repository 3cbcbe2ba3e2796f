import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;

/** What kubectl hands to the shell. It must be all that is printed. */
async function complete(line: string, options?: CommandOptions) {
  const { code, stdout, stderr } = await fleet.kubectl(['__complete', 'fed', ...line.split(' ')], options);
  const notFromKubectl = stderr.replaceAll(/^(\[Debug\]|Completion ended) .*\n/gm, '');
  expect({ code, notFromKubectl }).toEqual({ code: 0, notFromKubectl: '' });
  expect(stdout).toMatch(/^:4\n$/m);
  return stdout.split('\n').slice(0, -2);
}

/** A busy machine may miss the deadline of one lookup. */
const completeSome = (line: string, options?: CommandOptions) =>
  waitFor(() => complete(line, options), {
    what: `names for "${line}"`,
    timeoutMs: 10_000,
    until: (names) => Boolean(names?.length),
  });

beforeAll(async () => {
  fleet = await startFleet({
    members: [{ name: 'eu-1', controllers: false }],
    controlPlane: { controllers: false },
  });
});
afterAll(() => fleet?.stop());

test.each([
  ['get pods --clusters ', ['eu-1']],
  ['get pods --clusters=us-1,e', ['us-1,eu-1']],
  ['join eu-1 --member-context ', ['control-plane', 'eu-1']],
  ['get pods,deploy', ['pods,deployments.apps']],
  ['get --contexts eu-*,gone deploy', ['deployments.apps']],
  ['get pods -n fed-', ['fed-agent']],
  ['get -n fed-agent sa/fed-a', ['sa/fed-access']],
])('"%s" is completed', async (line, names) => {
  expect(await completeSome(line)).toEqual(names);
});

test('a user is offered nothing from a cluster that they may not see', async () => {
  for (const flags of ['--user alice --clusters eu-1', '--user bob --clusters us-1']) {
    const stdin = outputOf(await fleet.fed(['grant', ...flags.split(' ')]), 'grant');
    outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'apply');
  }
  expect(await completeSome('get deploy', { user: 'alice' })).toEqual(['deployments.apps']);
  const path = '/apis/query.kubectl-fed.dev/v1alpha1/fleets/all/proxy/fed/v1/resources';
  const answer = await fleet.kubectl(['get', '--raw', path], { user: 'bob' });
  expect(JSON.parse(outputOf(answer, path))).toEqual({ names: [] });
});

test('--cluster with the name of a member points to --clusters', async () => {
  expect(await fleet.fed(['get', 'pods', '--cluster', 'us-1'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/no cluster entry "us-1".*use --clusters us-1\n$/),
  });
  for (const flag of ['--context=control-plane', '--context=eu-1']) {
    const { code, stderr } = await fleet.fed(['get', 'pods', '--cluster', 'eu-1', flag]);
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('use --clusters eu-1') });
    expect(stderr).not.toContain('fed init');
  }
});

test('a login program that waits for a person is not heard, and is ended', async () => {
  const pidFile = fleet.sandbox.path('login.pid');
  const config = parseYaml(readFileSync(fleet.kubeconfig, 'utf8'));
  const args = ['-c', `echo $$ > ${pidFile}; echo Password: >&2; exec sleep 600`];
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'sh', args };
  for (const entry of config.users) entry.user = { exec };
  const env = { KUBECONFIG: fleet.sandbox.write('login.kubeconfig', JSON.stringify(config)) };
  expect(await complete('get ', { env })).toEqual([]);
  const pid = readFileSync(pidFile, 'utf8').trim();
  await waitFor(() => fleet.sandbox.run('ps', ['-o', 'stat=', '-p', pid]), {
    what: 'the login program to end',
    until: (result) => /^(Z.*)?$/.test(result?.stdout.trim() ?? 'unknown'),
  });
});

test('a hub that is down gives no names and no error', async () => {
  await fleet.hub.stop();
  expect(await complete('get pods --clusters ')).toEqual([]);
});
