import type { Catalogue } from './catalogue.ts';
import { qualifiedName } from './resolve-resource.ts';

/** What `get` can be asked for, spelled as kubectl's completion spells it: `pods`, `deployments.apps`. */
export function resourceNamesOf(catalogues: Catalogue[]): string[] {
  const resources = [...new Set(catalogues)].flatMap((catalogue) => catalogue.resources);
  return [...new Set(resources.map(qualifiedName))].sort();
}
