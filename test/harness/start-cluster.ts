import { randomUUID } from 'node:crypto';
import { aggregateRoles } from './aggregate-roles.ts';
import { type Authority, createAuthority } from './authority.ts';
import { createApi } from './create-api.ts';
import { createPods, type PodOptions } from './create-pods.ts';
import { Daemon } from './daemon.ts';
import { drivePods, type PodRule } from './drive-pods.ts';
import type { Binaries } from './find-binaries.ts';
import { reservePort } from './reserve-port.ts';
import type { RunOptions, Sandbox } from './sandbox.ts';
import type { Etcd } from './start-etcd.ts';
import { type Kubelet, type KubeletPodOptions, startKubelet } from './start-kubelet.ts';
import { type Context, writeKubeconfig } from './write-kubeconfig.ts';

/** Every cluster knows these logins, each with one group. Only the admin has any rights. */
export const groupOf = { admin: 'system:masters', alice: 'sre', bob: 'developers', carol: 'auditors' };
export type User = keyof typeof groupOf;
const users = Object.keys(groupOf) as User[];

export interface ClusterOptions {
  name: string;
  /** Lets it serve aggregated APIs, as a control plane must. */
  aggregation?: boolean;
  /**
   * False leaves out kube-controller-manager. Deployments then get no pods, and deleted namespaces stay.
   * `workloads` adds the controllers of the other workloads and of autoscalers, and fails without the program.
   */
  controllers?: boolean | 'workloads';
  /** Refuses a pod whose ServiceAccount is absent, as real clusters do. The test then makes each account itself. */
  checksAccounts?: boolean;
  /** Leaves the API server's feature gates alone. A watch from no version then fails, and so does `drivePods`. */
  defaultGates?: boolean;
  apiServerFlags?: string[];
  /** Those of another cluster, whose data and logins this one is to share. */
  roots?: Roots;
}

/** What the API servers of one cluster have in common, and what a restored copy keeps. */
export interface Roots {
  etcdPrefix: string;
  authority: Authority;
  signer: Awaited<ReturnType<Authority['issue']>>;
  tokens: Record<User, string>;
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** The only name that an aggregated API may believe identity headers from. */
export const frontProxyName = 'front-proxy-client';

const basicControllers = 'clusterrole-aggregation,deployment,replicaset,daemonset,garbagecollector,namespace';
const workloadControllers =
  'statefulset,replicationcontroller,job,ttl-after-finished,horizontalpodautoscaling';

/** Starts a real kube-apiserver, and kube-controller-manager where there is one. */
export async function startCluster(
  sandbox: Sandbox,
  binaries: Binaries,
  etcd: Etcd,
  options: ClusterOptions,
) {
  const { name, aggregation = false, controllers = true, apiServerFlags = [] } = options;
  if (controllers === 'workloads' && !binaries.controllerManager)
    throw new Error(`${name} needs kube-controller-manager; install micromamba or conda, which can fetch it`);
  const port = await reservePort(sandbox);
  const url = `https://127.0.0.1:${port}`;
  const roots = options.roots ?? (await createRoots(sandbox, name));
  const { etcdPrefix, authority, signer, tokens } = roots;
  const frontProxy = aggregation ? await createAuthority(sandbox, `${name}-front-proxy`) : undefined;
  const serving = await authority.issue('kube-apiserver');
  const logins = users.map((user) => `${tokens[user]},${user},${user},${groupOf[user]}\n`).join('');

  const caFile = authority.certFile;
  const contextOf = (user: User): Context => ({ name, server: url, caFile, user: { token: tokens[user] } });
  const kubeconfigs = Object.fromEntries(
    users.map((user) => [user, writeKubeconfig(sandbox, `${name}/${user}.kubeconfig`, [contextOf(user)])]),
  ) as Record<User, string>;
  const apiOf = (user: User) => createApi(sandbox, url, { ca: authority.cert, token: tokens[user] });
  const api = apiOf('admin');

  const apiServer = new Daemon(sandbox, {
    name: `${name}-apiserver`,
    command: binaries.apiServer,
    args: [
      ...etcd.clientFlags,
      `--etcd-prefix=${etcdPrefix}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      `--secure-port=${port}`,
      `--tls-cert-file=${serving.certFile}`,
      `--tls-private-key-file=${serving.keyFile}`,
      `--client-ca-file=${caFile}`,
      `--kubelet-client-certificate=${serving.certFile}`,
      `--kubelet-client-key=${serving.keyFile}`,
      `--kubelet-certificate-authority=${caFile}`,
      `--token-auth-file=${sandbox.write(`${name}/tokens.csv`, logins)}`,
      `--service-account-key-file=${signer.keyFile}`,
      `--service-account-signing-key-file=${signer.keyFile}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--service-cluster-ip-range=10.96.0.0/16',
      '--authorization-mode=RBAC',
      // No controller makes each namespace's default ServiceAccount, without which pods would be refused.
      ...(options.checksAccounts ? [] : ['--disable-admission-plugins=ServiceAccount']),
      // Streamed lists need a newer etcd than conda-forge's; with them on, a watch from no version fails.
      ...(options.defaultGates ? [] : ['--feature-gates=WatchList=false']),
      ...(frontProxy ? await aggregationFlags(frontProxy) : []),
      ...apiServerFlags,
    ],
    ready: async () => (await api.get('/readyz')) && api.get('/api/v1/namespaces/default'),
  });
  await apiServer.start();

  let controllerManager: Daemon | undefined;
  if (controllers && binaries.controllerManager) {
    controllerManager = new Daemon(sandbox, {
      name: `${name}-controllers`,
      command: binaries.controllerManager,
      args: [
        `--kubeconfig=${kubeconfigs.admin}`,
        `--controllers=${basicControllers}${controllers === 'workloads' ? `,${workloadControllers}` : ''}`,
        // There are no metrics, so an autoscaler only keeps the count within its bounds.
        '--horizontal-pod-autoscaler-sync-period=1s',
        '--leader-elect=false',
        '--secure-port=0',
      ],
      // `edit` takes in `view`, so it can read pods only once both are filled.
      ready: async () => {
        const { rules } = await api.get('/apis/rbac.authorization.k8s.io/v1/clusterroles/edit');
        return rules?.some((rule: { resources?: string[] }) => rule.resources?.includes('pods/log'));
      },
    });
    await controllerManager.start();
  } else if (!options.roots) {
    await aggregateRoles(api);
  }

  let accounts = 0;
  let started: Promise<Kubelet> | undefined;
  const kubelet = () => (started ??= startKubelet(sandbox, name, api, authority));
  return {
    name,
    port,
    url,
    roots,
    /** Signs the serving certificate, and client certificates that the API server accepts. */
    authority,
    frontProxy,
    tokens,
    /** The admin's. */
    kubeconfig: kubeconfigs.admin,
    kubeconfigs,
    contextOf,
    /** The admin's. */
    api,
    apiOf,
    apiServer,
    controllerManager,

    kubectl: (args: string[], { user = 'admin', env, stdin }: RunOptions & { user?: User } = {}) =>
      sandbox.run(binaries.kubectl, args, { stdin, env: { KUBECONFIG: kubeconfigs[user], ...env } }),

    createPods: (pods: PodOptions) => createPods(api, pods),

    /** Plays the kubelet for the pods that controllers make, until the cluster stops. Call it once. */
    drivePods: (rule?: PodRule) => drivePods(sandbox, api, rule),

    /** A pod with logs, exec and port-forward. The first one starts the stand-in kubelet and adds its Node. */
    runPod: async (pod: KubeletPodOptions) => (await kubelet()).runPod(pod),
    kubelet,

    /** What a pod of this ServiceAccount is given: a token and a CA in files of its own, which a test may swap. */
    async serviceAccountKubeconfig(namespace: string, account: string, { server = url } = {}) {
      const { status } = await api.post(`/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`, {
        // No kubelet renews it, and a demo may be left running.
        spec: { expirationSeconds: 30 * 24 * 60 * 60 },
      });
      const dir = `${name}/${account}-${++accounts}`;
      const tokenFile = sandbox.write(`${dir}/token`, status.token);
      const ownCaFile = sandbox.write(`${dir}/ca.crt`, authority.cert);
      const context = { name, server, namespace, caFile: ownCaFile, user: { tokenFile } };
      return { path: writeKubeconfig(sandbox, `${dir}/kubeconfig`, [context]), tokenFile, caFile: ownCaFile };
    },
  };
}

export async function createRoots(sandbox: Sandbox, name: string): Promise<Roots> {
  const authority = await createAuthority(sandbox, name);
  const signer = await authority.issue('service-accounts');
  const tokens = Object.fromEntries(users.map((user) => [user, randomUUID()])) as Record<User, string>;
  return { etcdPrefix: `/${name}`, authority, signer, tokens };
}

async function aggregationFlags(frontProxy: Authority): Promise<string[]> {
  const { certFile, keyFile } = await frontProxy.issue(frontProxyName);
  return [
    `--requestheader-client-ca-file=${frontProxy.certFile}`,
    `--requestheader-allowed-names=${frontProxyName}`,
    '--requestheader-username-headers=X-Remote-User',
    '--requestheader-group-headers=X-Remote-Group',
    '--requestheader-extra-headers-prefix=X-Remote-Extra-',
    `--proxy-client-cert-file=${certFile}`,
    `--proxy-client-key-file=${keyFile}`,
  ];
}
