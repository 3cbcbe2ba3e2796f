import { FedError } from '../../../shared/fed-error.ts';
import type { ListRequest, Member, RecallEvent, Recollection } from '../../../shared/member/member.ts';
import { pageEvents, packPage } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import type { Runtime } from '../../../shared/runtime.ts';
import { faultOf } from '../../../shared/tunnel/messages.ts';
import type { Cluster } from '../health/cluster.ts';
import { Keeper } from './keeper.ts';
import type { Memory } from './memory.ts';

/** One member's last-known data. It is gone once the runtime's signal aborts. */
export class ClusterMemory implements Recollection {
  readonly #cluster: Cluster;
  readonly #keepers = new Map<string, Keeper>();

  constructor(cluster: Cluster, member: Member, memory: Memory, runtime: Runtime) {
    this.#cluster = cluster;
    const keepOnly = (remembered: Memory['remembered']): void => {
      const wanted = new Map(remembered.map((entry) => [JSON.stringify(entry), entry]));
      for (const [key, keeper] of this.#keepers) {
        // One that has no list starts anew, as there may now be room for it.
        if (wanted.has(key) && keeper.list) continue;
        keeper[Symbol.dispose]();
        this.#keepers.delete(key);
      }
      for (const [key, entry] of wanted) {
        if (this.#keepers.has(key)) continue;
        this.#keepers.set(key, new Keeper(entry, { cluster, member, shelf: memory.shelf }, runtime));
      }
    };
    keepOnly(memory.remembered);
    memory.changes.listen(() => keepOnly(memory.remembered), runtime.signal);
    runtime.signal.addEventListener('abort', () => keepOnly([]));
  }

  async *recall(request: ListRequest): AsyncGenerator<RecallEvent> {
    const what = qualifiedName(request.resource);
    const { outage, status } = this.#cluster;
    if (status.reason === 'Forbidden' || status.reason === 'Unauthorized') {
      throw new FedError('NotRemembered', 'it has withdrawn the right to read it');
    }
    const keepers = [...this.#keepers.values()].filter(
      ({ resource }) => resource && qualifiedName(resource) === what,
    );
    // One resource may be remembered several times, under different field selectors.
    const keeper = keepers.find(({ list }) => list?.covers(request)) ?? keepers[0];
    if (!keeper) throw new FedError('NotRemembered', `the hub does not remember ${what}`);
    const { list } = keeper;
    if (!list) throw new FedError('NotRemembered', `no ${what} are remembered: ${keeper.fault?.message}`);
    const { resourceVersion } = list;
    const pages = list.select(request, Date.now());
    const fault = outage ?? keeper.fault;
    yield { type: 'recalled', asOf: list.asOf, fault: fault && faultOf(fault) };
    for (const page of pages) yield* pageEvents(await packPage(page), page.rows.length, resourceVersion);
  }
}
