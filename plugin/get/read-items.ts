import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import { asItem } from '../../shared/fleet/as-item.ts';
import type { Order } from './order.ts';
import { readPages } from './read-pages.ts';

/** Converts every annotated object. Without an order they stream, a page at a time. */
export function* readItems<T>(
  answer: Answer,
  order: Order | undefined,
  convert: (item: KubeObject, resource: ApiResource, cluster: string) => T,
): Generator<T> {
  const pages = readPages(answer, ({ rows }, { resource }, cluster) =>
    rows.map(({ object }) => {
      const item = asItem(object, cluster);
      return { key: order?.keyOf(item), value: convert(item, resource, cluster.name) };
    }),
  );
  const batches = order ? [order.sort([...pages].flat())] : pages;
  order?.check();
  for (const batch of batches) for (const { value } of batch) yield value;
}
