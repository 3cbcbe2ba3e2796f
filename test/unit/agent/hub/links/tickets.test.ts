import { generateKeyPairSync } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { verifyToken, verifyTokenOrTicket } from '../../../../../agent/hub/links/token.ts';
import { Identity } from '../../../../../agent/member/connection/identity.ts';
import { ticketOf, tokenLifeSeconds } from '../../../../../shared/tunnel/messages.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const claims = { sub: 'eu-1', clusterUID: 'uid', node: 'node-1', intervalMs: 2500 };
const rejected = { code: 'KeyRejected' };

async function newAgent() {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const identity = new Identity(claims, privateKey, new ManualClock());
  const token = await identity.authorization();
  return { token, ticket: ticketOf(token), keyOf: () => identity.publicKey };
}

async function knownAgent() {
  const agent = await newAgent();
  await verifyTokenOrTicket(agent.token, agent.keyOf);
  return agent;
}

afterEach(() => void vi.useRealTimers());

test('a ticket stands for its token only once that has been verified', async () => {
  const { token, ticket, keyOf } = await newAgent();
  await expect(verifyTokenOrTicket(token, (await newAgent()).keyOf)).rejects.toMatchObject(rejected);
  await expect(verifyTokenOrTicket(ticket, keyOf)).rejects.toMatchObject(rejected);
  await verifyTokenOrTicket(token, keyOf);
  expect(await verifyTokenOrTicket(ticket, keyOf)).toMatchObject({ claims });
});

test('a ticket stops working when its key is revoked or replaced', async () => {
  const { ticket } = await knownAgent();
  for (const keyOf of [() => undefined, (await newAgent()).keyOf])
    await expect(verifyTokenOrTicket(ticket, keyOf)).rejects.toMatchObject(rejected);
});

test('a ticket expires with its token', async () => {
  const { ticket, keyOf } = await knownAgent();
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + (tokenLifeSeconds + 1) * 1000 });
  await expect(verifyTokenOrTicket(ticket, keyOf)).rejects.toMatchObject(rejected);
});

test('a ticket is refused where a token is needed, as for a tunnel or a join', async () => {
  const { ticket, keyOf } = await knownAgent();
  await expect(verifyToken(ticket, keyOf)).rejects.toMatchObject(rejected);
});
