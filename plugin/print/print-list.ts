import { print } from '../cli/terminal.ts';
import { jsonList } from './json-list.ts';
import { yamlList } from './yaml-list.ts';

/** Prints a v1 List that is small enough to hold whole. `fields` follow its items. */
export function printList(format: 'json' | 'yaml', items: object[], fields: object): Promise<void> {
  const syntax = format === 'json' ? jsonList : yamlList;
  return print(syntax.list([items.map((item) => syntax.item(item))], () => fields));
}
