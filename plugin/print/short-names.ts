/** The names that cloud CLIs give to contexts. Each captures the cluster's own name. */
const generatedNames = [
  /^arn:aws[-a-z]*:eks:[^:]+:\d+:cluster\/(.+)$/,
  /^[^/]+@([^.@]+)\.[^.]+\.eksctl\.io$/,
  /^gke_[^_]+_[^_]+_([^_]+)$/,
];

/** What a table calls each cluster. An EKS or GKE name is cut only where no other could be taken for it. */
export function shortNames(names: string[]): Map<string, string> {
  const cut = new Map(names.map((name) => [name, ownName(name)]));
  const uses = new Map<string, number>();
  for (const short of cut.values()) uses.set(short, (uses.get(short) ?? 0) + 1);
  return new Map([...cut].map(([name, short]) => [name, uses.get(short) === 1 ? short : name]));
}

function ownName(name: string): string {
  return generatedNames.map((pattern) => pattern.exec(name)?.[1]).find(Boolean) ?? name;
}
