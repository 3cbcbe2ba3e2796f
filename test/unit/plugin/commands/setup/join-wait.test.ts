import { expect, test } from 'vitest';
import { isOlder } from '../../../../../plugin/client/agent-versions.ts';
import type { Rollout } from '../../../../../plugin/commands/setup/agent-rollout.ts';
import {
  type AgentProbe,
  evaluateRollout,
  waitForAgent,
} from '../../../../../plugin/commands/setup/join-wait.ts';
import type { LiveStatus } from '../../../../../shared/api/member-cluster.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

test.each([
  ['0.9.0', '0.10.0', true],
  ['1.0.0-rc.1', '1.0.0', true],
  ['1.0.0', '1.0.0', false],
  ['1.1.0', '1.0.0', false],
  ['main', '1.0.0', false],
  [undefined, '1.0.0', false],
])('%s is older than %s: %s', (version, than, expected) => {
  expect(isOlder(version, than)).toBe(expected);
});

const status = (agentVersion: string, state = 'Ready') =>
  Promise.resolve({ state, agentVersion } as LiveStatus);
const fails = (code: FedError['code']) => Promise.reject(new FedError(code, 'no'));

/** How a wait of a minute ends, and when. The probe is given the time in seconds. */
async function endOf(probeAt: (seconds: number) => Partial<AgentProbe>) {
  const clock = new ManualClock();
  const now = (): AgentProbe => ({
    rollout: async () => undefined,
    status: () => status('2.0.0'),
    ping: async () => {},
    ...probeAt(clock.now() / 1000),
  });
  const probe = { rollout: () => now().rollout(), status: () => now().status(), ping: () => now().ping() };
  const waiting = waitForAgent(probe, { timeoutMs: 60_000, minVersion: '2.0.0', ifBehind: '', clock });
  const ended = waiting.then(({ problem }) => `${problem?.reason ?? 'done'} at ${clock.now() / 1000}`);
  await clock.advance(100_000);
  return ended;
}

test.each<[string, Parameters<typeof endOf>[0], string]>([
  ['an agent that is there', () => ({}), 'done at 0'],
  ['a Ready cluster with old pods', () => ({ rollout: async () => 'old pods' }), 'NotRolledOut at 60'],
  ['a Ready that outlasts its tunnel', () => ({ ping: () => fails('Unavailable') }), 'Unavailable at 60'],
  ['an agent without heartbeats', () => ({ status: () => status('2.0.0', 'Degraded') }), 'Degraded at 60'],
  ['a hub that is down for a while', (s) => (s < 10 ? { status: () => fails('HubDown') } : {}), 'done at 10'],
  ['an old version that lingers', (s) => (s < 10 ? { status: () => status('1.0.0') } : {}), 'done at 10'],
  ['an old version that stays', () => ({ status: () => status('1.0.0') }), 'Behind at 15'],
  ['a missing right', () => ({ status: () => fails('Forbidden') }), 'Forbidden at 0'],
])('the wait for %s', async (_, probeAt, expected) => {
  expect(await endOf(probeAt)).toBe(expected);
});

const pod = (hash: string, ready: string, deletionTimestamp?: string) => ({
  metadata: { name: hash, deletionTimestamp, labels: { 'controller-revision-hash': hash } },
  spec: { nodeName: 'node-1' },
  status: { conditions: [{ type: 'Ready', status: ready }] },
});

test.each([
  ['only new pods', [pod('new', 'True')], true],
  ['an old pod on a node that is down', [pod('new', 'True'), pod('old', 'False', 'then')], true],
  ['an old pod that is stopping', [pod('new', 'True'), pod('old', 'True', 'soon')], false],
  ['only old pods', [pod('old', 'True')], false],
  ['no pod', [], false],
])('whether a rollout with %s has ended', (_, pods, hasEnded) => {
  const daemonSet = { metadata: { generation: 2 }, status: { observedGeneration: 2 } };
  const revisions = ['old', 'new'].map((hash, revision) => ({ ...pod(hash, ''), revision }));
  expect(evaluateRollout([daemonSet, revisions, pods] as unknown as Rollout) === undefined).toBe(hasEnded);
});
