import { generateKeyPairSync } from 'node:crypto';
import { SignJWT, UnsecuredJWT } from 'jose';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { verifyToken } from '../../agent/hub/agents/verify-token.ts';
import { Identity } from '../../agent/member/identity.ts';
import { protocolVersion } from '../../shared/tunnel/frame.ts';
import { hubTimeHeader, tokenAudience } from '../../shared/tunnel/messages.ts';
import { ManualClock } from './manual-clock.ts';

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
  protocol: protocolVersion,
  intervalMs: 2500,
};
const payload = { ...claims, aud: tokenAudience, iat: now, exp: now + 300 };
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
  ['its protocol is another', () => sign({ protocol: protocolVersion + 1 }), 'VersionMismatch'],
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
