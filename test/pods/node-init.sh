#!/bin/sh
# The first process of a node's virtual machine; start-node.ts gives it its variables. If it ends, so does the machine.
set -eu
[ $$ = 1 ] || exit 1 # A kubelet changes the kernel's settings and cgroups, so it must never start on a real machine.
export PATH=/usr/bin:/sbin:/bin

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
mount --make-rshared /
/sbin/modprobe -a virtio_net overlay veth nf_conntrack nf_tables

hostname "$NAME"
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
while read -r range node; do ip route add "$range" via "$node"; done </etc/other-nodes
ip route add "$SERVICES" dev eth0
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.5; done
for image in /images/*.tar; do ctr --namespace k8s.io --connect-timeout 5m images import "$image"; done

kube-proxy --kubeconfig /etc/kubernetes/kubeconfig --proxy-mode nftables --cluster-cidr "$PODS" --conntrack-max-per-core 0 &
kubelet --kubeconfig /etc/kubernetes/kubeconfig --config /etc/kubernetes/kubelet.json --node-ip "$ADDRESS"
