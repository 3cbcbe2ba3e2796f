import { expect, onTestFinished, test, vi } from 'vitest';
import { sleep, systemClock } from '../../shared/base/runtime.ts';
import { startFleet } from '../harness/start-fleet.ts';

const major = process.env.EXPECTED_NODE ?? process.versions.node.split('.')[0];

test('waiting for a time that has passed puts no warning into the log', async () => {
  const emitWarning = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => emitWarning.mockRestore());
  await sleep(systemClock, -5);
  expect(emitWarning).not.toHaveBeenCalled();
});

test(`hub, agent and plugin answer a query on Node.js ${major}, which warns of nothing`, async () => {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
  });
  onTestFinished(() => fleet.stop());
  const { agent } = fleet.member('eu-1');

  const report = fleet.sandbox.write('report.cjs', 'console.error(`Node.js ${process.versions.node}`);');
  const nodeOptions = [`--require=${report}`];
  await fleet.hub.restart('SIGTERM', { nodeOptions });
  await agent.restart('SIGTERM', { nodeOptions });
  await fleet.waitForState('eu-1', 'Ready');
  const query = await fleet.fed(['get', 'namespace', 'default'], { env: { NODE_OPTIONS: nodeOptions[0] } });
  expect(query).toMatchObject({ code: 0, stdout: expect.stringMatching(/^eu-1 +default +Active/m) });

  // Hub and agent log in JSON, so any other line is from Node.js itself.
  const linesOfNode = (text: string) => text.split('\n').filter((line) => line && !line.startsWith('{'));
  const onlyVersion = [expect.stringMatching(`^Node.js ${major}\\.`)];
  expect([fleet.hub.logs(), agent.logs(), query.stderr].map(linesOfNode)).toEqual([
    onlyVersion,
    onlyVersion,
    onlyVersion,
  ]);
});
