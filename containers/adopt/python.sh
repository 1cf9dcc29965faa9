#!/bin/sh
# Makes `python3` a Python of 3.8 or later, which every job's scripts need.
set -eu

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null
}

has() {
    command -v "$1" >/dev/null
}

# A minimal Rocky has only microdnf, which cannot say what it offers.
if has microdnf && ! has dnf; then
    microdnf install -y dnf
fi
if is_recent python3; then
    exit 0
fi

if has apt-get; then
    apt-get update
fi
for python in python3 python3.12 python3.11 python3.9 python3.8; do
    # One that cannot be had is no error, so apt's complaint must not look like the build's reason.
    if has "$python"; then
        :
    elif has apt-get; then
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$python"
    elif has dnf; then
        dnf install --assumeyes --setopt=install_weak_deps=False "$python"
    fi 2>&1 | sed 's/^E: //'
    if is_recent "$python"; then
        # On Rocky 8 this takes the name from Python 3.6. dnf has a Python of its own.
        path=$(command -v "$python")
        is_recent python3 || alternatives --set python3 "$path" 2>/dev/null || true
        is_recent python3 || ln -sf "$path" "$(command -v python3 || echo /usr/bin/python3)"
        exit 0
    fi
done
echo 'ERROR: the image has no Python 3.8 or later, and neither apt nor dnf can install one'
exit 1
