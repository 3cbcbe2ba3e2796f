import { once } from 'node:events';
import { connect, createServer } from 'node:tls';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loadCertificates } from '../../../../../agent/hub/controllers/certificates.ts';
import {
  advance,
  begin,
  settleMs,
  startRotationController,
} from '../../../../../agent/hub/controllers/rotation.ts';
import { createAuthority, issueCertificate } from '../../../../../agent/hub/controllers/x509.ts';
import { planChanges } from '../../../../../agent/member/connection/rotation.ts';
import { type StoredKeys, trustedCa } from '../../../../../agent/member/local/keyring.ts';
import { type Authority, authorityOf, trustedRoots, wordsOf } from '../../../../../shared/api/rotation.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { secureContextOf } from '../../../../../shared/kube/dispatcher.ts';
import { decodeSecret, encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const host = '127.0.0.1';

async function newAuthority(): Promise<Authority> {
  const { cert, key } = await createAuthority();
  return { 'tls.crt': cert, 'tls.key': key };
}

/** Whether an agent with these certificates accepts a hub in this state, in a real handshake. */
async function accepts(ca: string, hub: Authority): Promise<boolean> {
  const { cert, key } = await issueCertificate({ cert: hub['tls.crt'], key: hub['tls.key'] }, [host]);
  const server = createServer({ cert: cert + (hub['cross.crt'] ?? ''), key }, (socket) => socket.destroy());
  await once(server.listen(0, host), 'listening');
  const socket = connect({ host, port: server.address().port, secureContext: secureContextOf({ ca }) });
  const isAccepted = await once(socket, 'secureConnect').then(Boolean, () => false);
  socket.destroy();
  server.close();
  return isAccepted;
}

function caughtUp(stored: StoredKeys, hub: Authority): StoredKeys {
  const trust = { id: hub.trustId!, roots: trustedRoots(hub), retired: wordsOf(hub.retired) };
  return { ...stored, ...planChanges(stored, { trust }) };
}

const original = await newAuthority();
const configured = original['tls.crt'];
const distributing = await begin(original);
const switching = await advance(distributing);
const retiring = await advance(switching);
const done = await advance(retiring);

describe('whom an agent trusts', () => {
  test('it accepts a replica that is one step ahead of it or behind it', async () => {
    const told = trustedCa(configured, caughtUp({}, distributing));
    for (const hub of [original, distributing, switching, retiring])
      expect(await accepts(told, hub)).toBe(true);
    const last = trustedCa(configured, caughtUp({}, retiring));
    for (const hub of [switching, retiring, done]) expect(await accepts(last, hub)).toBe(true);
  });

  test('one that was away for two forced rotations accepts the hub, and then neither old root', async () => {
    const second = await advance(await advance(await begin(retiring)));
    expect(await accepts(configured, second)).toBe(true);
    const ca = trustedCa(configured, caughtUp({}, second));
    const verdicts = await Promise.all([second, retiring, original].map((hub) => accepts(ca, hub)));
    expect(verdicts).toEqual([true, false, false]);
  });

  test('a retired root is distrusted however the ConfigMap is saved, and the CA of an ingress stays', async () => {
    const ingress = await newAuthority();
    const saved = `\uFEFF# roots\n${configured}${ingress['tls.crt']}`.replaceAll('\n', '\r\n');
    const ca = trustedCa(saved, caughtUp({}, done));
    const verdicts = await Promise.all([done, ingress, original].map((hub) => accepts(ca, hub)));
    expect(verdicts).toEqual([true, true, false]);
  });

  test('a root that a second request has superseded is retired at once', async () => {
    const ca = trustedCa(trustedRoots(distributing), caughtUp({}, await begin(distributing)));
    expect([await accepts(ca, original), await accepts(ca, done)]).toEqual([true, false]);
  });

  test('a request during the switch loses no root that a replica may still sign with', async () => {
    const again = await begin(switching);
    const ca = trustedCa('', caughtUp({}, again));
    expect([await accepts(ca, original), await accepts(ca, again)]).toEqual([true, true]);
    const last = trustedCa(configured, caughtUp({}, await advance(await advance(again))));
    expect([await accepts(last, original), await accepts(last, done)]).toEqual([false, false]);
  });

  test('a restored hub cannot bring a retired root back', async () => {
    const stored = caughtUp({}, done);
    expect(await accepts(trustedCa(configured, caughtUp(stored, distributing)), original)).toBe(false);
    const later = caughtUp(stored, await advance(await advance(await begin(done))));
    expect(() => caughtUp(later, done)).toThrow('kubectl fed rotate ca');
  });

  test('a member that joins another hub forgets the roots of the first, and never falls back on public CAs', async () => {
    const stored = caughtUp({}, done);
    const ca = trustedCa(configured, { ...stored, ...planChanges(stored, {}) });
    expect([Boolean(ca), await accepts(ca, done), await accepts(ca, original)]).toEqual([true, false, false]);
  });
});

/** One replica's controllers on a control plane in memory. The test plays the other replica and the one cluster. */
async function startHub(stored: Authority) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const runtime = { clock, log: pino({ enabled: false }), signal: life.signal };
  let secret = { metadata: { name: 'fed-hub-ca', resourceVersion: '1' }, data: encodeSecret({ ...stored }) };
  const others = new Map<string, object>();
  let resyncs = 0;
  const hub = {
    writes: 0,
    hasAcknowledged: false,
    otherReplica: (): string | undefined => secret.metadata.resourceVersion,
    authority: () => authorityOf(decodeSecret(secret)),
    async reach(phase: string) {
      while (hub.authority().phase !== phase) await clock.advance(settleMs / 4);
    },
    /** The phase after a hundred resyncs, which take several minutes. */
    async phaseLater() {
      const end = resyncs + 100;
      const isOver = () => resyncs >= end;
      while (!isOver()) await clock.advance(settleMs);
      return hub.authority().phase;
    },
  };
  const api = fakeApi(({ method = 'GET', path, body }) => {
    if (method !== 'GET') hub.writes++;
    if (path.includes('kube-system')) return { data: { 'requestheader-client-ca-file': 'its CA' } };
    if (!path.includes('/secrets/')) {
      if (body) others.set(path.split('/').at(-2), body);
      return { metadata: { name: 'any', resourceVersion: '1' }, ...others.get(path.split('/').at(-2)) };
    }
    if (method === 'GET') return secret;
    if (body.metadata.resourceVersion !== secret.metadata.resourceVersion)
      throw new FedError('Conflict', 'old');
    return (secret = { ...body, metadata: { ...body.metadata, resourceVersion: `${hub.writes + 1}` } });
  });
  let ownAnswer;
  const peers = {
    membership: { holdsLease: true, owns: () => true, replicas: ['self', 'other'] },
    provide: (_, service) => (ownAnswer = service),
    async *call(replica) {
      yield* replica === 'self' ? ownAnswer() : [{ version: hub.otherReplica() }];
    },
  };
  const registry = { entries: new Map([['eu-1', { object: {} }]]), changes: new Notifier() };
  const enrolments = {
    of: () => ({ publicKey: 'key', trustId: hub.hasAcknowledged ? hub.authority().trustId : undefined }),
  };
  const certificates = await loadCertificates(api, runtime);
  startRotationController({ api, registry, peers, certificates, enrolments }, runtime);
  certificates.resyncs.listen(() => resyncs++, life.signal);
  const server = () => ({ setSecureContext() {} });
  await certificates.start({ api: server(), agents: server(), peers: server() }, registry, {
    current: {},
    changes: new Notifier(),
  });
  return hub;
}

describe('when the hub takes a step', () => {
  const requested = { ...original, requested: 'first', retire: 'acknowledged' } as const;

  test('it waits for a cluster for any time, and writes nothing once it is done', async () => {
    const hub = await startHub(requested);
    await hub.reach('Distributing');
    expect([await hub.phaseLater(), hub.authority()['tls.crt']]).toEqual(['Distributing', configured]);
    hub.hasAcknowledged = true;
    await hub.reach('Done');
    expect(Object.keys(hub.authority()).filter((field) => field.includes('.'))).toEqual([
      'tls.crt',
      'tls.key',
    ]);
    const { writes } = hub;
    await hub.phaseLater();
    expect(hub.writes).toBe(writes);
  });

  test('on request it retires the old root without the cluster, but is not done without it', async () => {
    const hub = await startHub({ ...requested, retire: 'now' });
    await hub.reach('Retiring');
    expect(await hub.phaseLater()).toBe('Retiring');
  });

  test('a hold outlasts every acknowledgement', async () => {
    const hub = await startHub({ ...distributing, retire: 'hold' });
    hub.hasAcknowledged = true;
    expect(await hub.phaseLater()).toBe('Distributing');
  });

  test.each([distributing, switching, retiring])(
    'started in $phase, it waits for a replica that is behind or silent, and then finishes',
    async (stored) => {
      const hub = await startHub({ ...stored, retire: 'now' });
      const { otherReplica } = hub;
      hub.hasAcknowledged = true;
      hub.otherReplica = () => 'an older version';
      expect(await hub.phaseLater()).toBe(stored.phase);
      hub.otherReplica = () => {
        throw new FedError('Unknown', 'it does not answer');
      };
      expect(await hub.phaseLater()).toBe(stored.phase);
      hub.otherReplica = otherReplica;
      await hub.reach('Done');
      expect(trustedRoots(hub.authority())).toBe(done['tls.crt']);
    },
  );
});
