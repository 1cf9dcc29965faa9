#!/bin/bash
# Checks the user's expectations, with the package loaded.
# Usage: expect.sh HASH NAME [file PATH | command TEXT]...
# The position of the one that is not met, from 0, is left in $SPACK_AGENT_STATE/unmet. A file named
# `needless` beside it says that a command succeeded, and did so without the package too.
set -u
hash=$1 name=$2
shift 2
SPACK_AGENT_IMAGE=$(dirname "$0")/inspection/image
before=$PATH

is_own() { [[ -f $SPACK_AGENT_PREFIX/bin/$1 || -f $SPACK_AGENT_PREFIX/sbin/$1 ]]; }

# Runs a command with the package loaded.
loaded() (
    eval "$environment"
    # shellcheck disable=SC2030  # only this command is to see it
    [[ ! -d $SPACK_AGENT_PREFIX/sbin ]] || PATH=$SPACK_AGENT_PREFIX/sbin:$PATH
    # shellcheck source=src/spack/kit/inspection/image/hide.sh
    . "$SPACK_AGENT_IMAGE/hide.sh"
    # The image's program of the package's name is not the package's.
    if ! is_own "$name" && [[ -n $(PATH=$before type -P "$name") ]]; then
        mkdir -p "$SPACK_AGENT_STATE/absent"
        printf '#!/bin/sh\necho "the package installed no %s" >&2\nexit 127\n' "$name" \
            >"$SPACK_AGENT_STATE/absent/$name"
        chmod +x "$SPACK_AGENT_STATE/absent/$name"
        PATH=$SPACK_AGENT_STATE/absent:$PATH
    fi
    bash -o pipefail -c "$1"
)

# Whether a command runs only programs that are not the package's, on nothing that the expectations
# have written, and succeeds without the package.
is_needless() (
    local word has_foreign=no
    for word in $(tr -cs '[:alnum:]_./+-' ' ' <<<"$1"); do
        case $word in spack | */spack | SPACK_AGENT_PREFIX* | SPACK_AGENT_STATE*) return 1 ;; esac
        if is_own "$word" || [[ -e $word && ! $SPACK_AGENT_STATE/begun -nt $word ]]; then
            return 1
        fi
        [[ $(type -t -- "$word") != file ]] || has_foreign=yes
    done
    [[ $has_foreign == yes ]] || return 1
    # shellcheck source=src/spack/kit/inspection/image/hide.sh
    . "$SPACK_AGENT_IMAGE/hide.sh"
    SPACK_AGENT_PREFIX=/dev/null bash -o pipefail -c "$1" &>/dev/null
)

: >"$SPACK_AGENT_STATE/begun"
environment=
position=0
while (($#)); do
    echo "$position" >"$SPACK_AGENT_STATE/unmet"
    if [[ $1 == file ]]; then
        echo "expecting $2"
        [[ -e $SPACK_AGENT_PREFIX/$2 ]] || exit 1
    else
        [[ -n $environment ]] || environment=$(spack load --sh "/$hash") || exit
        echo "\$ $2"
        loaded "$2" || exit
        if is_needless "$2"; then
            echo true >"$SPACK_AGENT_STATE/needless"
            exit 1
        fi
    fi
    shift 2
    position=$((position + 1))
done
rm -f "$SPACK_AGENT_STATE/unmet"
