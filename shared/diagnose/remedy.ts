import type { Hop, Reason } from '../api/checks.ts';
import { apiServiceName } from '../api/endpoints.ts';
import type { HealthState } from '../api/member-cluster.ts';
import { agent, hub } from '../api/names.ts';

const inPod = `kubectl exec -n ${agent.namespace} ds/fed-agent -- fed-agent diagnose`;
const rejoin = 'repeat kubectl fed join for this cluster';
const newToken =
  'apply what kubectl fed token NAME prints to the member; if it was rebuilt or lost its key, run kubectl fed join NAME --replace';
const checkFirewall = 'check recent firewall changes, and do not restart the agent meanwhile';
const goDirect = "meanwhile, --contexts '*' reads your kubeconfig's clusters with no hub";
const checkHub = `see kubectl get apiservice ${apiServiceName}, and kubectl get pods -n ${hub.namespace}`;

const relieveHub = 'if it lasts, give the hub more CPU or more replicas';
const relieveAgent = `if it lasts, raise the CPU request of ds/fed-agent in its ${agent.namespace} namespace`;

const forStore: Record<Extract<Reason, `Store${string}`>, string> = {
  StoreBadConfig: 'repeat kubectl fed init with valid --history and --store flags',
  StoreNoKey: `restore the Secret ${hub.namespace}/${hub.storeKey} from a backup, or check the hub's right to it`,
  StoreUnavailable:
    "check the bucket, its credentials and the route to it, or that the hub's --data-dir is writable",
  StoreFull: 'free room on the disk or in the bucket, or repeat kubectl fed init with another --store-size',
  StoreNotMirrored: 'check the network between the replicas, and their stores; see kubectl fed hubs',
  StoreUnknownKey: `if another fleet uses this prefix, give each its own --store; otherwise restore the Secret ${hub.namespace}/${hub.storeKey} from a backup, or remove those files`,
  StoreCorruptFile: 'the hub has deleted the file; if it happens again, check the disk or the bucket',
};

const byReason: Partial<Record<Reason, string>> = {
  ...forStore,
  LoginFailed: 'run the login program of the kubeconfig by hand, or log in again',
  HubNotInstalled: `install one with kubectl fed init, or choose another --context; ${goDirect}`,
  UpgradeRefused: "let the ingress or load balancer pass the websocket's Upgrade and Connection headers",
  KeyRejected: newToken,
  TokenRejected: newToken,
  NameTaken: 'give the other cluster its own name, or for a rebuilt one run kubectl fed join NAME --replace',
  AlreadyJoined: 'use the name that the cluster has, or unjoin that first',
  VersionMismatch: 'upgrade the older of hub and agent, by repeating kubectl fed init or join with --image',
  VersionSkew: 'bring plugin, hub and agents to one version; init and join take --image',
  NeverConnected: `apply what kubectl fed join prints to the member, and there run: ${inPod}`,
  NothingHeard: `check that the cluster is up, and there run: ${inPod}`,
  NoReport: `in the member, run: ${inPod}`,
  HeartbeatFarOff: `for a fresh test now, run in the member: ${inPod}`,
  NewConnectionsBlocked: checkFirewall,
  PayloadStalled: "check the route's MTU, and any proxy or firewall that buffers or inspects websockets",
  SlowLink: 'expect large answers to be slow; narrow them with -n and -l',
  PeriodicCuts: 'raise the limit on connection age in the load balancer, ingress or proxy before the hub',
  Flapping: "check the route for packet loss, and the ingress's log for restarts and reloads",
  ClockSkew: 'check NTP on both machines',
  CertificateExpiring: 'renew the certificate',
  NodeImpaired: "fix that node's way out, or keep the agent off it",
  ClonedCluster: `in the cluster that is not to serve, run: kubectl delete -n ${agent.namespace} ds/fed-agent; the other then recovers by itself`,
  ReplicaUnheard: 'check the network between the replicas, and to the control plane; see kubectl fed hubs',
  HubOverloaded: relieveHub,
  AgentOverloaded: relieveAgent,
  Recovering: 'wait one --interval, and diagnose again',
  NotExamined: 'diagnose fewer clusters at a time',
  Throttled: 'wait, and look for the client that overloads it',
  Internal: "report it as a bug, with the hub's and the agent's logs",
};

function routeToHub(flag: string): Partial<Record<Reason, string>> & { other: string } {
  return {
    UnknownHost: `check the host in join's ${flag} and --https-proxy, and the member's DNS`,
    ConnectionRefused: `check the port in join's ${flag}, the hub's Service or ingress, and firewalls that reject`,
    UntrustedCertificate: `repeat kubectl fed join with the ingress's CA in --hub-ca, and check the host in ${flag}`,
    ProxyRefused:
      "check the login in join's --https-proxy, and that the proxy allows CONNECT to the hub's port",
    UnexpectedAnswer: `check that the ingress or load balancer at join's ${flag} leads to the hub`,
    other: `check the firewalls, proxies and load balancers between the member and join's ${flag}`,
  };
}

const fromKubeconfig = {
  UnknownHost: 'check the server in the kubeconfig, your DNS and your VPN',
  UntrustedCertificate: 'check certificate-authority and tls-server-name in the kubeconfig',
  other: 'check the server in the kubeconfig, your VPN, and that the API server is up',
};

const byHop: Record<Hop, Partial<Record<Reason, string>> & { other: string }> = {
  you: {
    BadConfig: 'fix the kubeconfig; kubectl config view shows it',
    Forbidden: 'an administrator can allow it with: kubectl fed grant --user NAME',
    other: 'log in again, or choose another context',
  },
  'control-plane': { ...fromKubeconfig, other: `${fromKubeconfig.other}; ${goDirect}` },
  hub: { other: `${checkHub}; ${goDirect}` },
  tunnel: routeToHub('--tunnel-url or --hub-url'),
  heartbeat: routeToHub('--hub-url'),
  agent: { other: `${rejoin}, which restores the agent's settings and rights` },
  proxy: {
    other:
      'check proxy-url in the kubeconfig or HTTPS_PROXY, its login, and that the proxy reaches the server',
  },
  network: fromKubeconfig,
  'api-server': {
    Forbidden: `${rejoin}, which restores the agent's rights`,
    Unauthorized: `${rejoin}, which restores the agent's ServiceAccounts`,
    Unavailable: "check the member's API server and its etcd",
    other: "check the member's control plane, and the way to it",
  },
};

export function remedyFor(hop: Hop, reason: Reason): string {
  return byHop[hop][reason] ?? byReason[reason] ?? byHop[hop].other;
}

/** The shorter remedies that a cluster's status message ends with, by state and then by reason. */
const byState: Partial<Record<HealthState, Record<string, string>>> = {
  Degraded: {
    HeartbeatLost: "check the route from the member to the hub's URL",
    NewConnectionsBlocked: checkFirewall,
  },
  TunnelDown: {
    UnknownHost: "check the tunnel's URL and the member's DNS",
    UntrustedCertificate: "give join the ingress's CA with --hub-ca",
    UpgradeRefused: 'let the ingress pass websocket upgrades',
    ProxyRefused: 'check the login in --https-proxy',
    other: "check the route from the member to the tunnel's URL",
  },
  APIServerDown: {
    Forbidden: "repeat kubectl fed join to restore the agent's rights",
    Unauthorized: "repeat kubectl fed join to restore the agent's ServiceAccounts",
    other: "check the member's control plane",
  },
  Unknown: {
    HubOverloaded: relieveHub,
    AgentOverloaded: relieveAgent,
    ReplicaUnheard: 'see kubectl fed hubs',
  },
  Offline: { other: 'check the cluster, its way out, and the pods in its fed-agent namespace' },
};

export function withRemedy(state: HealthState, reason: string, message: string): string {
  const remedy = byState[state]?.[reason] ?? byState[state]?.other;
  return remedy ? `${message}; ${remedy}` : message;
}
