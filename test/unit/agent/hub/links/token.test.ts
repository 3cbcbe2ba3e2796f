import { generateKeyPairSync } from 'node:crypto';
import { SignJWT, UnsecuredJWT } from 'jose';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { verifyToken } from '../../../../../agent/hub/links/token.ts';
import { Identity } from '../../../../../agent/member/connection/identity.ts';
import { protocols } from '../../../../../shared/tunnel/frame.ts';
import { agreeProtocol, hubTimeHeader, tokenAudience } from '../../../../../shared/tunnel/messages.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const newKey = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const { privateKey, publicKey } = newKey();
const pem = publicKey.export({ type: 'spki', format: 'pem' }).toString();
const keyOf = (name: string) => (name === 'eu-1' ? pem : undefined);
const now = 2_000_000_000;
const claims = {
  sub: 'eu-1',
  clusterUID: 'uid',
  agent: 'run',
  node: 'node-1',
  version: '1',
  intervalMs: 2500,
};
const payload = { ...claims, protocols, aud: tokenAudience, iat: now, exp: now + 300 };
const tooNew = { protocols: { min: protocols.max + 1, max: protocols.max + 2 } };
const sign = async (changes = {}, key = privateKey, alg = 'ES256') =>
  `Bearer ${await new SignJWT({ ...payload, ...changes }).setProtectedHeader({ alg }).sign(key)}`;

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'], now: now * 1000 }));
afterEach(() => void vi.useRealTimers());

test('a token is signed with the key of its cluster', async () => {
  expect(await verifyToken(await sign(), keyOf)).toMatchObject({ claims, publicKey: pem });
});

test.each([
  ['there is no header', () => undefined, 'KeyRejected'],
  ['it is no token', () => 'Bearer hello', 'KeyRejected'],
  ['it is unsigned', () => `Bearer ${new UnsecuredJWT(payload).encode()}`, 'KeyRejected'],
  ['the public key is used as a shared secret', () => sign({}, Buffer.from(pem), 'HS256'), 'KeyRejected'],
  ['another key signed it', () => sign({}, newKey().privateKey), 'KeyRejected'],
  ['another key signed it, long ago', () => sign({ iat: 1, exp: 2 }, newKey().privateKey), 'KeyRejected'],
  ['its cluster is unknown', () => sign({ sub: 'us-1' }), 'KeyRejected'],
  ['it is for another audience', () => sign({ aud: 'other' }), 'KeyRejected'],
  ['it never expires', () => sign({ exp: undefined }), 'KeyRejected'],
  ['it is old, with a far expiry', () => sign({ iat: now - 600, exp: now + 9999 }), 'ClockSkew'],
  ['it is from the future', () => sign({ iat: now + 600, exp: now + 900 }), 'ClockSkew'],
  ['it is too new, with other claims', () => sign({ ...tooNew, node: 1 }), 'VersionMismatch'],
  ['it is too new, and another key signed it', () => sign(tooNew, newKey().privateKey), 'KeyRejected'],
  ['its interval is out of range', () => sign({ intervalMs: 1 }), 'ProtocolError'],
])('%s', async (_, header, code) => {
  await expect(verifyToken(await header(), keyOf)).rejects.toMatchObject({ code });
});

test('the key is revoked after its token was accepted', async () => {
  const header = await sign();
  await verifyToken(header, keyOf);
  await expect(verifyToken(header, () => undefined)).rejects.toMatchObject({ code: 'KeyRejected' });
});

test.each([10, 300])('a token of %i s expires after it was accepted', async (seconds) => {
  const header = await sign({ exp: now + seconds });
  await verifyToken(header, keyOf);
  vi.setSystemTime((now + seconds + 91) * 1000);
  await expect(verifyToken(header, keyOf)).rejects.toMatchObject({ code: 'ClockSkew' });
});

test.each([10, -10])("an agent whose clock is %i minutes off learns the hub's", async (minutes) => {
  vi.setSystemTime((now + minutes * 60) * 1000);
  const identity = new Identity(claims, privateKey, new ManualClock());
  vi.setSystemTime(now * 1000);
  await expect(verifyToken(await identity.authorization(), keyOf)).rejects.toMatchObject({
    code: 'ClockSkew',
  });
  identity.observeHubTime({ [hubTimeHeader]: String(Date.now()) });
  expect(await verifyToken(await identity.authorization(), keyOf)).toMatchObject({ claims });
});

test("a newer agent that still speaks the hub's version is given that one", async () => {
  const header = await sign({ protocols: { min: 1, max: protocols.max + 3 } });
  expect((await verifyToken(header, keyOf)).protocol).toBe(protocols.max);
});

test('the highest shared version is taken, and with none the older side is named', () => {
  const hub = { min: 3, max: 5 };
  expect([3, 4, 5, 9].map((max) => agreeProtocol(hub, { min: 1, max }))).toEqual([3, 4, 5, 5]);
  expect(() => agreeProtocol(hub, { min: 2, max: 2 })).toThrow('3 to 5 and the agent 2; upgrade the agent');
  expect(() => agreeProtocol(hub, { min: 6, max: 7 })).toThrow('upgrade the hub');
});
