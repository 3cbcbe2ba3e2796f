import type { ApiResource, Catalogue } from './catalogue.ts';

/** `pods` or `deployments.apps`: a resource's name in messages and in fleet rights. */
export function qualifiedName({ plural, group }: { plural: string; group: string }): string {
  return group === '' ? plural : `${plural}.${group}`;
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

/** A core name such as `pods` or `events` is never ambiguous: it means the core kind, though other APIs repeat it. */
export function findAmbiguity(catalogue: Catalogue, typed: string): Ambiguity | undefined {
  const meanings = meaningsOf(catalogue, typed);
  const [read, ...others] = new Set(meanings.map(qualifiedName));
  return read && others.length > 0 && meanings[0]?.group !== '' ? { typed, read, others } : undefined;
}

export function describeAmbiguity({ typed, read, others }: Ambiguity): string {
  return `"${typed}" was read as ${read}, but also means ${others.join(' and ')}`;
}

/** The resources that fit a name equally well, in kubectl's order of preference. */
function meaningsOf({ resources }: Catalogue, typed: string): ApiResource[] {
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

/** The resources of a category such as `all`, each in its preferred version. */
function resolveCategory({ resources }: Catalogue, typed: string): ApiResource[] {
  const members = resources.filter(({ categories }) => categories.includes(typed.toLowerCase()));
  return members.filter(
    (resource, index) =>
      index === members.findIndex((other) => qualifiedName(other) === qualifiedName(resource)),
  );
}

/** The groups with failed discovery that could hold what was typed. While there is one, absence is unproven. */
export function doubtfulGroups({ failedGroups }: Catalogue, typed: string): string[] {
  const [, ...rest] = typed.toLowerCase().split('.');
  return failedGroups.filter(
    (group) => group.startsWith(rest.join('.')) || group === rest.slice(1).join('.'),
  );
}

/** What a word on the command line stands for: a resource, else a category. */
export function resolveTarget(catalogue: Catalogue, typed: string): ApiResource[] {
  const resource = resolveResource(catalogue, typed);
  return resource ? [resource] : resolveCategory(catalogue, typed);
}
