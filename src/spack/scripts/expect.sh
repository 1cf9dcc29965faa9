#!/bin/bash
# Checks the user's expectations, with the package loaded.
# Usage: expect.sh HASH NAME [file PATH | command TEXT]...
# The position of the one that is not met, from 0, is left in $SPACK_AGENT_STATE/unmet. A file named
# `needless` beside it says that a command succeeded, and did so without the package too.
set -u
hash=$1 name=$2
shift 2
SPACK_AGENT_IMAGE=$(dirname "$0")/inspection/image

is_own() { [[ -f $SPACK_AGENT_PREFIX/bin/$1 || -f $SPACK_AGENT_PREFIX/sbin/$1 ]]; }

# Runs a command with the package loaded.
loaded() (
    eval "$environment"
    # shellcheck disable=SC2030  # only this command is to see it
    [[ ! -d $SPACK_AGENT_PREFIX/sbin ]] || PATH=$SPACK_AGENT_PREFIX/sbin:$PATH
    # shellcheck source=src/spack/scripts/inspection/image/hide.sh
    . "$SPACK_AGENT_IMAGE/hide.sh"
    PATH=$SPACK_AGENT_STATE/absent:$PATH
    bash -o pipefail -c "$1"
)

# Hides the image's copy of the package: the programs of its name, or of Debian's package of that name.
hide_namesakes() {
    local program
    mkdir -p "$SPACK_AGENT_STATE/absent"
    for program in "$name" $(dpkg-query --listfiles "$name" "$name-utils" 2>/dev/null | sed -En 's#^(/usr)?/s?bin/##p'); do
        if ! is_own "$program" && [[ -n $(type -P "$program") ]]; then
            printf '#!/bin/sh\necho "the package installed no %s" >&2\nexit 127\n' "$program" \
                >"$SPACK_AGENT_STATE/absent/$program"
            chmod +x "$SPACK_AGENT_STATE/absent/$program"
        fi
    done
}

words() { tr -cs '[:alnum:]_./+-' '\n' <<<"$1"; }

# The words of a text that name no file at present.
unmade() {
    local word
    for word in $(words "$1" | sort -u); do [[ -e $word ]] || echo "$word"; done
}

# Whether a command runs only programs that are not the package's, on nothing that an earlier one
# made, and succeeds without the package. $2 lists what did not exist just before it ran.
is_needless() (
    local word has_foreign=no
    for word in $(words "$1"); do
        case $word in
        spack | */spack | SPACK_AGENT_PREFIX* | SPACK_AGENT_STATE*) return 1 ;;
        # These would find their earlier work done, and so succeed a second time.
        make | cmake | ctest | meson | ninja) return 1 ;;
        esac
        ! is_own "$word" || return 1
        ! grep -qxF -- "$word" <<<"$at_first" || grep -qxF -- "$word" <<<"$2" || return 1
        [[ $(type -t -- "$word") != file ]] || has_foreign=yes
    done
    [[ $has_foreign == yes ]] || return 1
    # shellcheck source=src/spack/scripts/inspection/image/hide.sh
    . "$SPACK_AGENT_IMAGE/hide.sh"
    SPACK_AGENT_PREFIX=/dev/null bash -o pipefail -c "$1" &>/dev/null
)

at_first=$(unmade "$*")
hide_namesakes
environment=
position=0
while (($#)); do
    echo "$position" >"$SPACK_AGENT_STATE/unmet"
    if [[ $1 == file ]]; then
        echo "expecting $2"
        [[ -e $SPACK_AGENT_PREFIX/$2 ]] || exit 1
    else
        [[ -n $environment ]] || environment=$(spack load --sh "/$hash") || exit
        before=$(unmade "$2")
        echo "\$ $2"
        loaded "$2" || exit
        if is_needless "$2" "$before"; then
            echo true >"$SPACK_AGENT_STATE/needless"
            exit 1
        fi
    fi
    shift 2
    position=$((position + 1))
done
rm -f "$SPACK_AGENT_STATE/unmet"
