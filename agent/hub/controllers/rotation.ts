/**
 * Takes a rotation of the CA through its phases. A step waits for evidence, never for a timer: every replica must
 * serve what is stored, and every cluster must have acknowledged it, unless the user has said not to wait for them.
 */
import { randomBytes } from 'node:crypto';
import { hub } from '../../../shared/api/names.ts';
import { type Authority, hasRequest, isRotating, lacksTrust, wordsOf } from '../../../shared/api/rotation.ts';
import { ignoring } from '../../../shared/base/errors.ts';
import { certificatesIn, fingerprintOf } from '../../../shared/base/pem.ts';
import { retryBackoff } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { encodeSecret } from '../../../shared/kube/secrets.ts';
import type { Enrolments } from '../links/index.ts';
import { firstRecord, peerCallMs, type Replica } from '../peers/index.ts';
import type { Certificates } from './certificates.ts';
import type { ControllerContext } from './context.ts';
import { createAuthority, crossSign } from './x509.ts';

/** API servers acknowledge no caBundle, but their watches bring one in far less time than this. */
export const settleMs = 2000;
const onlyKey = 'rotation of the CA';

type Parts = Pick<ControllerContext, 'api' | 'registry' | 'peers'> & {
  certificates: Certificates;
  enrolments: Enrolments;
};

export function startRotationController(parts: Parts, runtime: Runtime): void {
  const { api, registry, peers, certificates, enrolments } = parts;
  const { clock, log, signal } = runtime;
  const logOutcome = outcomeLogger(log, 'rotating the CA');
  const queue = new WorkQueue(reconcile, {
    ...runtime,
    workers: 1,
    backoff: retryBackoff,
    onError: logOutcome,
  });
  certificates.resyncs.listen(() => queue.add(onlyKey), signal);

  peers.provide('authority', async function* () {
    const { served } = certificates;
    const isSettled = served && clock.now() - served.since >= settleMs;
    yield { type: 'authority', version: isSettled ? served.secret.metadata.resourceVersion : undefined };
  });

  async function versionAt(replica: Replica): Promise<string | undefined> {
    using scope = new Scope(signal).setDeadline(clock, peerCallMs);
    const records = peers.call(replica, { service: 'authority' }, scope.signal);
    return (await firstRecord<{ version?: string }>(records)).version;
  }

  async function reconcile(): Promise<void> {
    const { membership } = peers;
    if (!certificates.served || !membership.holdsLease || !membership.owns(onlyKey)) return;
    const { secret, authority } = certificates.served;
    const begins = hasRequest(authority);
    if (!begins && !isRotating(authority)) return;
    const hasCaughtUp = (name: string): boolean => !lacksTrust(enrolments.of(name), authority.trustId);
    if (!begins) {
      if (!mayAdvance(authority, [...registry.entries.keys()].every(hasCaughtUp))) return;
      const versions = await Promise.all(membership.replicas.map(versionAt));
      if (versions.some((version) => version !== secret.metadata.resourceVersion)) return;
    }
    const next = await (begins ? begin(authority) : advance(authority));
    const saved = await api
      .resource(builtIn.secrets, hub.namespace)
      .update({ ...secret, data: encodeSecret({ ...next }) })
      .catch(ignoring('Conflict'));
    if (saved) log.info({ phase: next.phase }, 'the rotation of the CA has entered a phase');
    logOutcome();
    certificates.resyncNow();
  }
}

export function mayAdvance({ phase, retire }: Authority, haveClustersCaughtUp: boolean): boolean {
  if (phase === 'Distributing') return retire === 'now' || (retire !== 'hold' && haveClustersCaughtUp);
  return phase === 'Switching' || (phase === 'Retiring' && haveClustersCaughtUp);
}

/** Every request gets a new root. One that an earlier request made may have leaked too, and has signed nothing yet. */
export async function begin(authority: Authority): Promise<Authority> {
  const { cert, key } = await createAuthority();
  return {
    ...retiring(authority, authority['next.crt']),
    'next.crt': cert,
    'next.key': key,
    phase: 'Distributing',
    begun: authority.requested,
  };
}

export async function advance(authority: Authority): Promise<Authority> {
  const { phase, 'tls.crt': cert, 'tls.key': key, 'next.crt': nextCert, 'next.key': nextKey } = authority;
  if (phase === 'Retiring') return { ...authority, 'cross.crt': undefined, phase: 'Done' };
  if (phase === 'Switching' || !nextCert || !nextKey)
    return {
      ...retiring(authority, authority['previous.crt']),
      'previous.crt': undefined,
      phase: 'Retiring',
    };
  return {
    ...authority,
    'tls.crt': nextCert,
    'tls.key': nextKey,
    'next.crt': undefined,
    'next.key': undefined,
    'previous.crt': [authority['previous.crt'], cert].flatMap(certificatesIn).join(''),
    'cross.crt': (await crossSign({ cert, key }, nextCert)) + (authority['cross.crt'] ?? ''),
    phase: 'Switching',
  };
}

/** The ID is random, since a counter would repeat itself after a restore. */
function retiring(authority: Authority, roots: string | undefined): Authority {
  const retired = [...wordsOf(authority.retired), ...certificatesIn(roots).map(fingerprintOf)];
  return { ...authority, retired: retired.join(' ') || undefined, trustId: randomBytes(6).toString('hex') };
}
