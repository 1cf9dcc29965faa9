#!/bin/sh
# The batch script: gives Podman directories that work on this node, and starts the task.
#
# usage: task.sh PROGRAM ARRAY BACKEND

set -eu

is_remote() {
    case $(stat --file-system --format=%t -- "$1" 2>/dev/null) in
    6969 | bd00bd0 | 47504653 | 19830326 | c36400) ;; # NFS, Lustre, GPFS, BeeGFS, Ceph
    *) return 1 ;;
    esac
}

# Only a login has /run/user/UID, and Podman cannot keep images on a network file system. It
# remembers one directory in the other, so both move together.
lacks_directories() {
    [ ! -w "${XDG_RUNTIME_DIR:-/run/user/$(id -u)}" ] || is_remote "${XDG_DATA_HOME:-${HOME:-/}}"
}

if [ "$3" = podman ] && lacks_directories; then
    own=${SPACK_AGENT_NODE_DIR:-/tmp}/spack-agent-$(id -u)
    case $own in *[,:]*)
        echo "error: Podman cannot keep images in $own, which has a comma or a colon" >&2
        echo "hint: set SPACK_AGENT_NODE_DIR to a directory with a plain name" >&2
        exit 1
        ;;
    esac
    mkdir -m 700 "$own" 2>/dev/null || true
    if [ -L "$own" ] || [ "$(stat --format=%u -- "$own")" != "$(id -u)" ]; then
        echo "error: $own is not a directory of yours" >&2
        echo "hint: set SPACK_AGENT_NODE_DIR to a directory on each node's own disk" >&2
        exit 1
    fi
    export XDG_RUNTIME_DIR="$own/run" XDG_DATA_HOME="$own/data"
    (
        umask 077
        flock 9
        # A runtime directory has to vanish at a reboot, or Podman 5.1 and later refuse to start.
        # It cannot be named after the boot, since Podman remembers its path.
        read -r boot </proc/sys/kernel/random/boot_id
        if grep -qsvx -- "$boot" "$own/run/boot" "$own/run/libpod/tmp/alive"; then
            old=$(mktemp --directory "$own/old.XXXXXX")
            mv "$own/run" "$old"
            rm -rf "$old" || true
        fi
        mkdir -p "$XDG_RUNTIME_DIR" "$XDG_DATA_HOME"
        echo "$boot" >"$own/run/boot"
    ) 9>"$own/lock"
    unset DBUS_SESSION_BUS_ADDRESS
fi

# The user's toolchains, as the submitter had them. The node may have another home.
export SPACK_AGENT_TOOLCHAINS="${2%.json}.toolchains"

exec "$1" task "$2" "${SLURM_ARRAY_TASK_ID:-0}"
