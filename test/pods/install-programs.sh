#!/bin/sh
# Installs what the lab runs on this machine, and unpacks into the cache what only its nodes and images run, so that
# no container runtime or kernel is installed here. It needs root, on Debian on amd64.
set -eu
PATH=$PATH:/usr/sbin:/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-fed/pods

packages=
need() { command -v "$1" >/dev/null || packages="$packages $2"; } # program, package
need buildah buildah
need qemu-system-x86_64 qemu-system-x86
need nft nftables
need ip iproute2
need mkfs.ext4 e2fsprogs
need cpio cpio
need kmod kmod
[ -n "$packages" ] || [ ! -d "$cache" ] || exit 0

if [ "$(id -u)" != 0 ] || [ "$(dpkg --print-architecture)" != amd64 ]; then
  echo 'error: the lab needs root, on Debian on amd64' >&2
  exit 1
fi
conda=$(command -v micromamba || command -v conda) || {
  echo 'error: Node.js 24 and CoreDNS come from conda-forge; put micromamba or conda on PATH' >&2
  exit 1
}
apt-get update -qq
# None of these starts a service.
[ -z "$packages" ] ||
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=120 --no-install-recommends $packages
[ ! -d "$cache" ] || exit 0

# Filled beside the cache and renamed, so that an interrupted run leaves no half of it.
mkdir -p "$(dirname "$cache")"
staged=$(mktemp -d "$cache.partial-XXXXXX")
trap 'rm -rf "$staged"' EXIT
trap 'exit 1' HUP INT TERM
cd "$staged"

unpack() { # folder, packages
  folder=$1
  shift
  apt-get download -qq -o APT::Sandbox::User=root "$@"
  for archive in *.deb; do dpkg -x "$archive" "$folder" && rm "$archive"; done
}
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
unpack node "$kernel" busybox-static containerd containernetworking-plugins runc
unpack base coreutils dash libacl1 libattr1 libc6 libgcc-s1 libgmp10 libpcre2-8-0 libselinux1 libstdc++6
depmod -b node "$(ls node/lib/modules)"
"$conda" create -q -y -p "$staged/conda" -c conda-forge --override-channels nodejs=24 coredns
mv "$staged" "$cache"
