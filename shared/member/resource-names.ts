import type { Catalogue } from './catalogue.ts';

/** What `get` can be asked for, spelled as kubectl's completion spells it: `pods`, `deployments.apps`. */
export function resourceNamesOf(catalogues: Catalogue[]): string[] {
  const resources = [...new Set(catalogues)].flatMap((catalogue) => catalogue.resources);
  return [...new Set(resources.map(({ plural, group }) => (group ? `${plural}.${group}` : plural)))].sort();
}
