export const group = 'kubectl-fed.dev';
export const apiVersion = `${group}/v1alpha1`;
/** Holds a MemberCluster until its Secret is gone, so that a later cluster of that name cannot inherit the key. */
export const revokeFinalizer = `${group}/revoke-key`;
/** The UID that a MemberCluster first had. A backup keeps it, so a restored cluster finds its stored history. */
export const firstUidAnnotation = `${group}/first-uid`;
export const clusterAnnotation = `${group}/cluster`;

/** The virtual RBAC group: its resources are the members', and its resource names are clusters. */
export const membersGroup = `members.${group}`;
/** These need the fleet verb `use`, which `grant --debug` and `--edit` give for them. */
export const shellSubresources = ['exec', 'attach', 'portforward'];
/** The subresources of pods that `--debug-namespaces` and `grant --debug` open. */
export const debugSubresources = [...shellSubresources, 'ephemeralcontainers'];

export const hub = {
  namespace: 'fed-system',
  /** The Service behind the APIService, and the ConfigMap of `HubSettings`. */
  name: 'fed-hub',
  /** The Service that agents dial. */
  agentsService: 'fed-hub-agents',
  /** A Secret with the `Authority`, and a ConfigMap with its trusted roots in `ca.crt`. The hub makes both. */
  ca: 'fed-hub-ca',
  /** A ConfigMap with the time at which each deleted cluster left, by its ID in the store. */
  departures: 'fed-hub-departures',
  /** A Secret with the keys of the store's files. The hub makes it. */
  storeKey: 'fed-hub-store-key',
  enrolment: (cluster: string): string => `member-${cluster}`,
} as const;

export const agent = {
  namespace: 'fed-agent',
  /** The ConfigMap of `AgentSettings`. */
  settings: 'fed-agent',
  /** A Secret with the join `token`. */
  joinSecret: 'fed-agent-join',
  /** A Secret with the `username` and `password` for `httpsProxy`. */
  proxySecret: 'fed-agent-proxy',
  /** A Secret with the private `key.pem`, and with what a rotation adds. The agent makes it. */
  keySecret: 'fed-agent-key',
  /** The ServiceAccount whose rights are the ceiling for tunnelled requests. */
  accessAccount: 'fed-access',
} as const;

/** `edit` or a shell in one of these would be a way to more rights, or to the cluster's own machinery. */
export const protectedNamespaces: string[] = [
  'kube-system',
  'kube-public',
  'kube-node-lease',
  hub.namespace,
  agent.namespace,
];

/** A DNS label, so that a cluster's name is safe in a path, a label, a Secret's name and a shell. */
export const clusterNamePattern = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export const fieldManager = 'kubectl-fed';
