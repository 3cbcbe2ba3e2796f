import { findBinaries } from './find-binaries.ts';
import { Relay } from './relay.ts';
import { Sandbox } from './sandbox.ts';
import { type ClusterOptions, startCluster } from './start-cluster.ts';
import { startEtcd } from './start-etcd.ts';

export type Lab = Awaited<ReturnType<typeof startLab>>;

export interface LabClusterOptions extends ClusterOptions {
  /** A Kubernetes minor version other than the usual one, such as `1.29`. */
  version?: string;
  /** Gives it an etcd of its own, which a test can restore without touching other clusters. */
  ownEtcd?: boolean;
}

/** A sandbox with an etcd, in which to start plain clusters and relays. Nothing of the product runs in it. */
export async function startLab() {
  const binaries = await findBinaries();
  const sandbox = new Sandbox();
  try {
    sandbox.link('kubectl', binaries.kubectl);
    const etcd = await startEtcd(sandbox, binaries.etcd);
    return {
      sandbox,
      binaries,
      etcd,
      async startCluster({ version, ownEtcd, ...options }: LabClusterOptions) {
        const store = ownEtcd ? await startEtcd(sandbox, binaries.etcd, `${options.name}-etcd`) : etcd;
        const programs = version ? await findBinaries({ version }) : binaries;
        return { ...(await startCluster(sandbox, programs, store, options)), etcd: store };
      },
      startRelay: (targetPort: number) => Relay.start(sandbox, targetPort),
      stop: () => sandbox.stop(),
    };
  } catch (error) {
    await sandbox.stop();
    throw error;
  }
}
