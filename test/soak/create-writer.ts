import type { Api } from '../harness/create-api.ts';
import { type Ledger, stateOf, type Write } from './ledger.ts';
import type { Random } from './random.ts';
import { namespace } from './start-soak-fleet.ts';

/** Few, so that names are used again and the amount of data stays level. */
const nameCount = 30;
const path = `/api/v1/namespaces/${namespace}/configmaps`;

/** Writes ConfigMaps straight to one member, past every relay. */
export function createWriter(api: Api, random: Random) {
  const ledger: Ledger = [];
  const present = new Set<string>();
  return {
    ledger,

    /** One at a time. After a failure the ledger cannot be trusted, so the run must end. */
    async write(): Promise<void> {
      const name = `object-${random.between(1, nameCount)}`;
      const verb = present.has(name) ? random.pick(['change', 'change', 'delete'] as const) : 'create';
      const write: Write = { verb, name, begunAt: Date.now(), acknowledgedAt: Infinity };
      const number = ledger.push(write) - 1;
      const body = { metadata: { name }, data: { write: `${number}` } };
      if (verb === 'create') await api.post(path, body);
      else if (verb === 'change') await api.patch(`${path}/${name}`, body);
      else await api.delete(`${path}/${name}`);
      write.acknowledgedAt = Date.now();
      if (verb === 'delete') present.delete(name);
      else present.add(name);
    },

    /** What the member itself says that it holds. */
    read: async () => stateOf((await api.get(path)).items),
  };
}
