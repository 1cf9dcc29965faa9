#!/bin/sh
# Finishes a container of Apptainer's from inside, as its root, and starts the job in it.
#
# The runner sends this text to the shell's standard input, and then a line for each call. Apptainer
# has bound whatever they need below /.job/staging. Each line of output is for the runner.

set -e
PATH=/usr/sbin:/usr/bin:/sbin:/bin
echo entered

# Makes a mount point for a file or a directory. Usage: place SOURCE TARGET
place() {
    if [ -e "$2" ]; then
        return
    elif [ -d "$1" ]; then
        mkdir -p "$2"
    else
        mkdir -p "${2%/*}/"
        touch "$2"
    fi
}

# Usage: attach SOURCE TARGET
attach() {
    place "$1" "$2"
    mount -n --rbind "$1" "$2"
}

# Usage: empty TARGET
empty() {
    place / "$1"
    mount -n -t tmpfs -o nosuid,nodev,mode=1777 tmpfs "$1"
}

# Covers a file with NOTE, or a directory with an empty one. Usage: hide NOTE TARGET
hide() {
    if [ -d "$2" ]; then
        empty "$2"
    elif [ -e "$2" ]; then
        attach "$1" "$2"
    fi
}

# Shows a copy of a directory. Its history is only shown, since it may be most of it.
# Usage: copy SOURCE SCRATCH TARGET [--exclude=PATH...]
copy() {
    source=$1 copied=$2/upper target=$3
    shift 3
    [ ! -d "$source/.git" ] || set -- "$@" --exclude=./.git
    tar -C "$source" --format=posix --ignore-failed-read --anchored --no-wildcards "$@" -cf - . |
        tar -C "$copied" --no-same-owner -xf -
    attach "$copied" "$target"
    [ ! -d "$source/.git" ] || attach "$source/.git" "$target/.git"
    echo copied
}

# Shows a directory behind an overlay, or a copy if the kernel has none for it. Usage: as `copy`
overlay() {
    place / "$3"
    mount -n -t overlay -o "userxattr,volatile,lowerdir=$1,upperdir=$2/upper,workdir=$2/work" \
        overlay "$3" 2>/dev/null || copy "$@"
}

# Attaches a FUSE mount, once it has answered. One build of fuse-overlayfs never answers `statx`.
# Usage: attach_fuse SOURCE TARGET
attach_fuse() {
    echo probing
    stat "$1" >/dev/null
    echo answered
    attach "$1" "$2"
}

# Usage: protect MOUNT_POINT
protect() {
    mount -n -o remount,bind,ro "$1"
}

# Protects /sys, where a user may have control of their own cgroups.
protect_sys() {
    [ -d /sys/kernel ] || return 0
    grep -E '^([^ ]+ ){4}/sys[ /]' /proc/self/mountinfo | while read -r _ _ _ _ point _; do
        # The runner finds out if one that can be reached is left.
        protect "$point" 2>/dev/null || true
    done
}

# Replaces /sys with one that is protected, and has this container's network devices.
replace_sys() {
    mount -n -t sysfs -o ro,nosuid,nodev,noexec sysfs /sys 2>/dev/null || protect_sys
}

# Gives up all but CAPABILITIES, and runs the command once the runner has answered. If the runner
# has gone by then, nothing runs. Usage: start CAPABILITIES ENVIRONMENT DIRECTORY COMMAND...
start() {
    capabilities=$1
    shift
    # shellcheck disable=SC2016
    exec setpriv --no-new-privs --inh-caps=-all --bounding-set="$capabilities" env -i /bin/sh -c '
        cd "$1" && echo "ready $$" && read -r _ || exit
        unset OLDPWD
        . "$0"
        shift
        exec "$@" </dev/null >/dev/null' "$@"
}
