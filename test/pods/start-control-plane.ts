import { dirname, join } from 'node:path';
import { Daemon } from '../harness/daemon.ts';
import type { Binaries } from '../harness/find-binaries.ts';
import type { Sandbox } from '../harness/sandbox.ts';
import { createRoots, startCluster } from '../harness/start-cluster.ts';
import { startEtcd } from '../harness/start-etcd.ts';
import { network } from './network.ts';
import { unpacked } from './programs.ts';

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

const name = 'lab';

/** A cluster of the local fleet, with a scheduler, all controllers and DNS. It runs outside the nodes, for speed. */
export async function startControlPlane(sandbox: Sandbox, binaries: Binaries) {
  const roots = await createRoots(sandbox, name);
  const { authority, signer, tokens } = roots;
  const hosts = ['127.0.0.1', network.host, network.apiService, 'kubernetes.default.svc'];
  const serving = await authority.issue('kube-apiserver', { hosts });
  const { api, port } = await startCluster(sandbox, binaries, await startEtcd(sandbox, binaries.etcd), {
    name,
    roots,
    aggregation: true,
    controllers: false,
    checksAccounts: true,
    apiServerFlags: [
      '--bind-address=0.0.0.0',
      `--advertise-address=${network.host}`,
      '--endpoint-reconciler-type=lease',
      `--tls-cert-file=${serving.certFile}`,
      `--tls-private-key-file=${serving.keyFile}`,
      '--kubelet-preferred-address-types=InternalIP',
    ],
  });

  // It names no file, so that it works in a node too.
  const cluster = {
    server: `https://${network.host}:${port}`,
    'certificate-authority-data': btoa(authority.cert),
  };
  const kubeconfig = sandbox.write(
    'kubeconfig',
    JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      clusters: [{ name, cluster }],
      users: [{ name, user: { token: tokens.admin } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
    }),
  );

  const component = (program: string, ...args: string[]) => ({
    name: program,
    command: join(dirname(binaries.apiServer), program),
    args: [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0', ...args],
  });
  // It forwards no query.
  const corefile = `.:53 {\n bind ${network.host}\n kubernetes cluster.local {\n  kubeconfig ${kubeconfig} ${name}\n }\n}\n`;
  const specs = [
    component(
      'kube-controller-manager',
      `--root-ca-file=${authority.certFile}`,
      `--service-account-private-key-file=${signer.keyFile}`,
    ),
    component('kube-scheduler'),
    {
      name: 'coredns',
      command: join(unpacked.conda, 'bin/coredns'),
      args: ['-conf', sandbox.write('Corefile', corefile)],
    },
  ];
  const daemons = specs.map((spec) => new Daemon(sandbox, spec));
  for (const daemon of daemons) await daemon.start();
  return { context: name, kubeconfig, authority, api, daemons };
}
