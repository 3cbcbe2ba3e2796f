#!/bin/sh
# Installs what the interop and install tests run, if it is missing. No service is started, now or at the next boot.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# These come from conda-forge, into the cache of the user who runs the tests.
from_conda() { # program, package
  prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-fed/$1
  if command -v "$1" >/dev/null || [ -x "$prefix/bin/$1" ]; then return; fi
  conda=$(command -v micromamba || command -v conda) || {
    echo "error: put $1, micromamba or conda on the PATH" >&2
    exit 1
  }
  "$conda" create -q -y -p "$prefix" -c conda-forge --override-channels "$2"
}
if [ "${1-}" != --debian-only ]; then
  from_conda helm kubernetes-helm
  from_conda actionlint actionlint
  from_conda shellcheck shellcheck
  from_conda k9s k9s
  from_conda stern stern
  from_conda rclone rclone
fi

packages= services=
need() { # program, package, service
  command -v "$1" >/dev/null && return
  packages="$packages $2" services="$services ${3-}"
}
need nginx nginx nginx
need haproxy haproxy haproxy
need tinyproxy tinyproxy-bin
need promtool prometheus prometheus
need jq jq
need tmux tmux
[ -n "$packages" ] || exit 0
[ "$(id -u)" = 0 ] || exec sudo sh "$0" --debian-only

# Debian starts a new service unless this program answers 101.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
  trap 'rm -f $policy' EXIT
  trap 'exit 1' HUP INT TERM
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod +x $policy
fi
for service in $services; do
  answer=0
  $policy "$service" start || answer=$?
  [ $answer = 101 ] && continue
  echo "error: $policy would let $service start; install these yourself:$packages" >&2
  exit 1
done

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=120 --no-install-recommends $packages
for service in $services; do update-rc.d "$service" disable; done
