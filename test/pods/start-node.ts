/** A Kubernetes node: containerd, runc, the kubelet and kube-proxy, in a qemu machine under software emulation. */
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { Daemon } from '../harness/daemon.ts';
import type { Binaries } from '../harness/find-binaries.ts';
import type { Sandbox } from '../harness/sandbox.ts';
import { images } from './build-images.ts';
import { network, nodeAddress, podRange } from './network.ts';
import { createRoot, must, unpacked } from './programs.ts';
import { fileHere } from './run-attached.ts';
import type { ControlPlane } from './start-control-plane.ts';

export interface NodeOptions {
  /** From 1. It decides the name and the addresses. */
  number: number;
  /** The numbers of the other nodes. */
  others: number[];
  processors: number;
  /** Every image in this folder is imported before the kubelet starts. */
  imagesDir: string;
}

const kernelVersion = () => readdirSync(join(unpacked.node, 'lib/modules'))[0]!;

/** Returns once the machine is switched on, long before its Node is ready. */
export async function startNode(
  sandbox: Sandbox,
  binaries: Binaries,
  controlPlane: ControlPlane,
  options: NodeOptions,
) {
  const { number, processors } = options;
  const name = `node-${number}`;
  const root = createRoot(sandbox, name);
  await addPrograms(sandbox, root, binaries, options.imagesDir);
  await addSettings(root, controlPlane, name, options);
  const disk = sandbox.path(`${name}.ext4`);
  await must(sandbox, 'mkfs.ext4', '-q', '-O', '^has_journal', '-d', root.dir, disk, '4G');

  const kernelFlags = [
    'console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable',
    // qemu keeps translated code by its address, so a program that always loads at the same one starts faster.
    'norandmaps',
    // The kernel hands these to init as its environment.
    `NAME=${name} ADDRESS=${nodeAddress(number)} PODS=${network.pods} SERVICES=${network.services}`,
  ];
  const flags = {
    accel: 'tcg,thread=multi,tb-size=1024',
    // Newer models have vector instructions, which are slower to emulate than to do without.
    cpu: 'Nehalem',
    smp: String(processors),
    m: '3G',
    display: 'none',
    serial: 'stdio',
    kernel: join(unpacked.node, `boot/vmlinuz-${kernelVersion()}`),
    initrd: await buildInitramfs(sandbox, name),
    append: kernelFlags.join(' '),
    drive: `file=${disk},format=raw,if=virtio,cache=unsafe`,
    netdev: `tap,id=link,ifname=${name},script=no,downscript=no`,
    device: `virtio-net-pci,netdev=link,mac=52:54:00:00:00:0${number},romfile=`,
  };
  const args = Object.entries(flags).flatMap(([flag, value]) => [`-${flag}`, value]);
  const machine = new Daemon(sandbox, {
    name,
    command: 'qemu-system-x86_64',
    args: ['-nodefaults', '-no-reboot', ...args],
  });
  await machine.start();
  return { name, machine };
}

type Root = ReturnType<typeof createRoot>;

async function addPrograms(sandbox: Sandbox, root: Root, binaries: Binaries, imagesDir: string) {
  root.makeFolders('/dev', '/proc', '/run', '/sys', '/tmp', '/var/log', '/lib');
  root.link('/run', '/var/run');
  await root.addBusybox();
  const ofHost = async (name: string) => (await must(sandbox, 'sh', '-c', `command -v ${name}`)).trim();
  const programs = [
    ...['bin/containerd', 'bin/containerd-shim-runc-v2', 'bin/ctr', 'sbin/runc'].map((path) =>
      join(unpacked.node, 'usr', path),
    ),
    ...['kubelet', 'kube-proxy'].map((name) => join(dirname(binaries.apiServer), name)),
    // The kubelet needs more of mount than busybox has.
    ...(await Promise.all(['nft', 'mount', 'umount'].map(ofHost))),
  ];
  for (const program of programs) await root.addProgram(program, `/usr/bin/${basename(program)}`);
  for (const plugin of ['host-local', 'loopback', 'ptp'])
    await root.addProgram(join(unpacked.node, 'usr/lib/cni', plugin), `/opt/cni/bin/${plugin}`);
  await root.addProgram(await ofHost('kmod'), '/sbin/modprobe');
  root.copy(fileHere('node-init.sh'), '/sbin/init');
  await must(sandbox, 'cp', '-R', join(unpacked.node, 'lib/modules'), join(root.dir, 'lib'));
  await must(sandbox, 'cp', '-Rl', imagesDir, join(root.dir, 'images'));
}

async function addSettings(
  root: Root,
  controlPlane: ControlPlane,
  name: string,
  { number, others }: NodeOptions,
) {
  const { authority, kubeconfig } = controlPlane;
  const { cert, key } = await authority.issue(name, { hosts: [nodeAddress(number)] });
  const kubelet = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    authentication: { x509: { clientCAFile: '/etc/kubernetes/ca.crt' } },
    authorization: { mode: 'AlwaysAllow' },
    tlsCertFile: '/etc/kubernetes/node.crt',
    tlsPrivateKeyFile: '/etc/kubernetes/node.key',
    clusterDNS: [network.host],
    clusterDomain: 'cluster.local',
    makeIPTablesUtilChains: false,
    // An image that was collected could not be pulled again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '50Mi' },
    localStorageCapacityIsolation: false,
    runtimeRequestTimeout: '10m',
  };
  const routes = [network.nodes, network.pods, network.services].map((dst) => ({ dst }));
  const ipam = { type: 'host-local', subnet: podRange(number), routes };
  const files = {
    'kubernetes/ca.crt': authority.cert,
    'kubernetes/node.crt': cert,
    'kubernetes/node.key': key,
    'kubernetes/kubeconfig': readFileSync(kubeconfig, 'utf8'),
    'kubernetes/kubelet.json': JSON.stringify(kubelet),
    'cni/net.d/pods.conflist': JSON.stringify({
      cniVersion: '1.0.0',
      name: 'pods',
      plugins: [{ type: 'ptp', ipam }],
    }),
    'containerd/config.toml': [
      'version = 2',
      '[plugins."io.containerd.grpc.v1.cri"]',
      `sandbox_image = "${images.pause}"`,
      'disable_apparmor = true',
      'cni.bin_dir = "/opt/cni/bin"',
    ].join('\n'),
    passwd: 'root:x:0:0::/:/bin/sh',
    group: 'root:x:0:',
    hosts: '127.0.0.1 localhost',
    protocols: 'tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP',
    'resolv.conf': '',
    'os-release': 'PRETTY_NAME="kubectl-fed test node"',
    'machine-id': randomBytes(16).toString('hex'),
  };
  for (const [path, content] of Object.entries(files)) root.write(`/etc/${path}`, `${content}\n`);
  root.write(
    '/etc/other-nodes',
    others.map((other) => `${podRange(other)} ${nodeAddress(other)}\n`).join(''),
  );
}

/** Debian's kernel has the disk's driver as a module, so something must load it before the disk can be the root. */
async function buildInitramfs(sandbox: Sandbox, name: string): Promise<string> {
  const root = createRoot(sandbox, `${name}-initramfs`);
  root.makeFolders('/dev', '/disk');
  await root.addBusybox();
  const search = [
    `--dirname=${unpacked.node}`,
    `--set-version=${kernelVersion()}`,
    '--show-depends',
    '--all',
  ];
  const needed = await must(sandbox, 'modprobe', ...search, 'virtio_pci', 'virtio_blk', 'ext4');
  const modules = [...new Set(needed.match(/(?<=^insmod )\S+/gm))];
  for (const module of modules) root.copy(module, basename(module));
  const script = [
    '#!/bin/sh',
    'mount -t devtmpfs dev /dev',
    ...modules.map((module) => `insmod /${basename(module)}`),
    'until [ -b /dev/vda ]; do sleep 0.1; done',
    'mount -t ext4 -o noatime /dev/vda /disk',
    'exec switch_root /disk /sbin/init',
  ];
  root.write('/init', `${script.join('\n')}\n`, 0o755);
  const archive = `${root.dir}.cpio`;
  await must(sandbox, 'sh', '-c', 'cd "$0" && find . | cpio --quiet -o -H newc >"$1"', root.dir, archive);
  return archive;
}
