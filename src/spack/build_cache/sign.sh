#!/bin/bash
# Signs each file in unsigned/ into signed/ with the secret key in the file $1, and leaves that
# key's fingerprint and its public half.
set -euo pipefail
GNUPGHOME=$(mktemp -d -p /dev/shm)
export GNUPGHOME
trap 'rm -rf "$GNUPGHOME"' EXIT

with_key() {
    gpg --batch --quiet --pinentry-mode loopback --passphrase-fd 3 "$@" \
        3<<<"${SPACK_AGENT_KEY_PASSPHRASE-}"
}

with_key --import "$1"
gpg --list-secret-keys --with-colons 2>/dev/null | grep -A1 '^sec' | grep '^fpr' | cut -d: -f10 \
    >fingerprint || true
count=$(wc -l <fingerprint)
if [ "$count" -ne 1 ]; then
    echo "the file holds $count secret keys, and must hold one"
    exit 1
fi
gpg --armor --export "$(cat fingerprint)" >public.asc
mkdir signed
for file in unsigned/*; do
    with_key --clearsign --output "signed/${file##*/}" "$file"
done
