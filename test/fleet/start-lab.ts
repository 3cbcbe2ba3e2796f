import { findBinaries } from './find-binaries.ts';
import { Relay } from './relay.ts';
import { Sandbox } from './sandbox.ts';
import { startCluster, type ClusterOptions } from './start-cluster.ts';
import { startEtcd } from './start-etcd.ts';

export type Lab = Awaited<ReturnType<typeof startLab>>;

export interface LabClusterOptions extends ClusterOptions {
  /** A Kubernetes minor version other than the usual one, such as `1.29`. */
  version?: string;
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
      async startCluster({ version, ...options }: LabClusterOptions) {
        return startCluster(sandbox, version ? await findBinaries({ version }) : binaries, etcd, options);
      },
      startRelay: (targetPort: number) => Relay.start(sandbox, targetPort),
      stop: () => sandbox.stop(),
    };
  } catch (error) {
    await sandbox.stop();
    throw error;
  }
}
