import type { ApiResource, Catalogue } from './member.ts';

/** Resolves a word on the command line to a resource, or else to the resources of a category. */
export function resolveTarget(catalogue: Catalogue, typed: string): ApiResource[] {
  const resource = resolveResource(catalogue, typed);
  if (resource) return [resource];
  const members = catalogue.resources.filter(({ categories }) => categories.includes(typed.toLowerCase()));
  return members.filter(
    (member, index) => index === members.findIndex((other) => qualifiedName(other) === qualifiedName(member)),
  );
}

/** Finds a resource as kubectl does: by plural, singular, kind or short name, with any `.group` or `.version.group`. */
export function resolveResource(catalogue: Catalogue, typed: string): ApiResource | undefined {
  return meaningsOf(catalogue, typed)[0];
}

/** A name that stands for more than one kind, of which only the first is read. */
export interface Ambiguity {
  typed: string;
  read: string;
  others: string[];
}

/** These built-in APIs repeat core names, for the same Events and for the usage of the same pods and nodes. */
const mirrorGroups = ['events.k8s.io', 'metrics.k8s.io'];

export function findAmbiguity(catalogue: Catalogue, typed: string): Ambiguity | undefined {
  const meanings = meaningsOf(catalogue, typed).filter(
    ({ group }, index) => index === 0 || !mirrorGroups.includes(group),
  );
  const [read, ...others] = new Set(meanings.map(fullName));
  return read && others.length > 0 ? { typed, read, others } : undefined;
}

export function describeAmbiguity({ typed, read, others }: Ambiguity): string {
  return `"${typed}" was read as "${read}", but also means "${others.join('" and "')}"`;
}

/** The clusters of a fleet share a few catalogues, and a read looks its names up several times for each cluster. */
const recentMeanings = new WeakMap<Catalogue, Map<string, ApiResource[]>>();
/** Users choose the names, so only this many are kept for a catalogue. */
const maxRecentNames = 32;

function meaningsOf(catalogue: Catalogue, typed: string): readonly ApiResource[] {
  const recent = recentMeanings.get(catalogue) ?? new Map<string, ApiResource[]>();
  const known = recent.get(typed);
  if (known) return known;
  if (recent.size >= maxRecentNames) recent.clear();
  const meanings = findMeanings(catalogue, typed);
  recentMeanings.set(catalogue, recent.set(typed, meanings));
  return meanings;
}

/** The resources that fit a name equally well, in kubectl's order of preference. */
function findMeanings({ resources }: Catalogue, typed: string): ApiResource[] {
  const [name = '', ...rest] = typed.toLowerCase().split('.');
  const suffix = rest.join('.');
  const qualifiers: ((resource: ApiResource) => boolean)[] = [
    ({ group, version }) => rest.length > 1 && `${version}.${group}` === suffix,
    ({ group }) => suffix === '' || group === suffix,
    ({ group }) => group.startsWith(suffix),
  ];
  const named = resources.filter(
    ({ plural, singular, kind }) => name !== '' && [plural, singular, kind.toLowerCase()].includes(name),
  );
  const abbreviated = resources.filter(({ shortNames }) => shortNames.includes(name));
  const candidates = [...named, ...abbreviated];
  return qualifiers.map((qualifies) => candidates.filter(qualifies)).find((found) => found.length > 0) ?? [];
}

/** A resource's name in messages and in fleet rights, such as `pods` or `deployments.apps`. */
export function qualifiedName({ plural, group }: { plural: string; group: string }): string {
  return group === '' ? plural : `${plural}.${group}`;
}

/** A name that no other resource can share. The core group has no name, so there it ends with the version and a dot. */
export function fullName({ plural, version, group }: ApiResource): string {
  return group === '' ? `${plural}.${version}.` : `${plural}.${group}`;
}

/** What `get` can be asked for, spelled as kubectl's completion spells it: `pods`, `deployments.apps`. */
export function resourceNamesOf(catalogues: Catalogue[]): string[] {
  const resources = [...new Set(catalogues)].flatMap((catalogue) => catalogue.resources);
  return [...new Set(resources.map(qualifiedName))].sort();
}

/** Whether a type, as the user typed it, can mean this resource. */
export function standsFor(typed: string, resource: ApiResource): boolean {
  return resolveTarget({ resources: [resource], failedGroups: [] }, typed).length > 0;
}
