#!/bin/sh
# Runs the program of this file's name on the Node.js that came with it. It may be called through symbolic links.

# Only readlink gets another PATH: the program finds kubectl and login programs on the user's own.
fed_self=$(PATH=/usr/bin:/bin${PATH:+:$PATH} readlink -f -- "$0") || exit
fed_root=${fed_self%/*/*}
fed_program=${fed_self##*/}
# A link of this name to krew's own link outlasts upgrades, which move the files.
[ "${0##*/}" != kubectl_complete-fed ] || fed_program=kubectl_complete-fed

# The shell exits only if exec fails, and on musl it then says no more than "not found".
trap 'echo "error: the bundled Node.js cannot run here; it needs macOS, or Linux with glibc; install the npm archive instead" >&2' EXIT
exec "$fed_root/runtime/node" "$fed_root/dist/$fed_program.js" "$@"
