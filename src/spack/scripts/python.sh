#!/bin/sh
# Spack's launcher runs $SPACK_PYTHON with its own path and its arguments. Standing in for the
# interpreter gives every `spack` in a job the controller's configuration, however it was called.
#
# The bytecode directory is an option because its environment variable would leak into builds.
launcher=$1
shift
SPACK_PYTHON=$0
export SPACK_PYTHON
scripts=$(dirname "$0")
# Spack takes a path for a spec file only if it is all letters, digits and `/._-`.
for word; do
    shift
    if [ -f "$word" ] && [ "$word" = "${SPACK_AGENT_SPEC_FILE-}" ]; then
        exec 9<"${word%/*}"
        word=/proc/self/fd/9/${word##*/}
    fi
    set -- "$@" "$word"
done
case "${1-} ${2-}" in
"python $scripts"/*.py)
    shift
    set -- python "$scripts/misfit.py" "$@"
    ;;
"test run") set -- python "$scripts/in_process.py" "$@" ;;
esac
# A keyring with the build cache's key, and no other.
if [ -f "$scripts/trusted.key" ]; then
    export SPACK_GNUPGHOME="$SPACK_AGENT_STATE/gnupg"
    if mkdir -m 700 "$SPACK_GNUPGHOME" 2>/dev/null; then
        gpg --homedir "$SPACK_GNUPGHOME" --batch --quiet --no-autostart \
            --import "$scripts/trusted.key" || exit
    fi
fi
set -- -C "$scripts/forced" "$@"
for scope in ${SPACK_AGENT_READY_MADE-}; do set -- -C "$scope" "$@"; done
# An environment's scopes, which are numbered from the highest priority to the lowest.
for scope in "$scripts"/environment/*; do
    if [ -d "$scope" ]; then set -- -C "$scope" "$@"; fi
done
exec "${SPACK_AGENT_PYTHON:-python3}" -X "pycache_prefix=$SPACK_AGENT_BYTECODE" \
    "$scripts/start.py" "$launcher" \
    -C "$scripts/base" ${SPACK_AGENT_SITE:+-C "$SPACK_AGENT_SITE"} "$@"
