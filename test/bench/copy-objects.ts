import type { Etcd } from '../harness/start-etcd.ts';

/** etcd's limit for one transaction. */
const maxOperations = 128;

/** Copies a cluster's stored objects under `prefix` to other clusters, which is far quicker than creating them. */
export async function copyObjects({ api }: Etcd, prefix: string, from: string, to: string[]): Promise<void> {
  const start = `/${from}/${prefix}`;
  const { kvs } = await api.post('/v3/kv/range', { key: btoa(start), range_end: btoa(`${start}\xff`) });
  const puts = to.flatMap((name) =>
    kvs.map(({ key, value }) => ({ request_put: { key: btoa(atob(key).replace(from, name)), value } })),
  );
  while (puts.length > 0) await api.post('/v3/kv/txn', { success: puts.splice(0, maxOperations) });
}
