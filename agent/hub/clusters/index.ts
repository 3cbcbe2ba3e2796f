import { FedError } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { RawRequest } from '../../../shared/kube/raw-request.ts';
import type { ListRequest, WatchRequest } from '../../../shared/member/member.ts';
import { createDiagnoser } from '../diagnose/index.ts';
import type { PeerRecord } from '../peers/peer-link.ts';
import type { Peers } from '../peers/peers.ts';
import type { ClusterEntry } from './entry.ts';
import type { ClusterRegistry } from './registry.ts';

type OwnerService<Input> = (
  entry: ClusterEntry,
  input: Input,
  signal: AbortSignal,
  upload: AsyncIterable<Buffer> | undefined,
) => AsyncIterable<PeerRecord>;

/** The owner's side of `RoutedMember`. */
export function provideMembers(peers: Peers, fleet: ClusterRegistry, runtime: Runtime): void {
  /** Any replica but the cluster's owner fails with `Unknown`. */
  function provide<Input>(name: string, service: OwnerService<Input>): void {
    peers.provide(name, ({ cluster = '', input }, signal, upload) => {
      const entry = fleet.withLeaving.get(cluster);
      if (!entry?.cluster.isOwned) throw new FedError('Unknown', 'it is moving to another hub replica');
      return service(entry, input as Input, signal, upload);
    });
  }

  provide<ListRequest>('list', ({ tunnels }, request, signal) => tunnels.list(request, signal));
  provide<WatchRequest>('watch', ({ tunnels }, request, signal) => tunnels.watch(request, signal));
  provide<ListRequest>('recall', ({ memory }, request, signal) => memory.recall(request, signal));
  provide<{ timeoutMs: number; knownHash?: string }>(
    'catalogue',
    async function* ({ tunnels, known }, input, signal) {
      await tunnels.catalogue(input.timeoutMs, signal);
      yield { type: 'catalogue', bytes: known.hash === input.knownHash ? undefined : known.packed };
    },
  );
  provide<{ head: RawRequest; hasBody: boolean }>(
    'request',
    async function* ({ tunnels }, input, signal, upload) {
      const { body, ...head } = await tunnels.request(
        { ...input.head, body: input.hasBody ? upload : undefined },
        signal,
      );
      yield { type: 'head', ...head };
      for await (const bytes of body) yield { type: 'chunk', bytes };
    },
  );
  provide<boolean>('status', async function* ({ cluster }, withHistory) {
    if (!peers.roster.isConfirmed) {
      throw new FedError('Unknown', `its hub replica ${peers.roster.self.name} cannot renew its Lease`);
    }
    yield {
      type: 'status',
      isProven: cluster.isProven,
      status: { ...cluster.liveStatus, history: withHistory ? cluster.history.changes : undefined },
    };
  });
  const diagnose = createDiagnoser(runtime);
  provide('diagnose', async function* (entry, _, signal) {
    yield { type: 'diagnosis', diagnosis: await diagnose(entry, signal) };
  });
  peers.provide('recall-copy', ({ cluster = '', input }, signal) => {
    const entry = fleet.entries.get(cluster);
    if (!entry) throw new FedError('NotRemembered', 'no replica has a copy');
    return entry.memory.recall(input as ListRequest, signal);
  });
}
