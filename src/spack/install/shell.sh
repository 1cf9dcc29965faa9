#!/bin/bash
# Enters the stage of a failed build, with its environment. Usage: shell.sh [COMMAND...]
#
# It loads neither Spack nor the recipe, which may have been edited or broken since.
shopt -s nullglob
stages=$SPACK_AGENT_STATE/stage
terminal=${TERM:-dumb}
stage=
# A build that went well leaves no stage. Spack may put the user's name into the path.
for saved in "$stages"/{,*/}spack-stage-*/spack-build-env.txt; do
    [[ $stage && ! $saved -nt $stage/spack-build-env.txt ]] || stage=${saved%/*}
done

if [[ $stage ]]; then
    # shellcheck disable=SC1091
    source "$stage/spack-build-env.txt"
else
    echo "the build failed before Spack had set up its environment" >&2
    left=("$stages"/{,*/}spack-stage-*/)
    stage=${left[0]:-$SPACK_AGENT_STATE}
fi
# The job server that these name ended with the build.
unset MAKEFLAGS
export TERM=$terminal

places=("$stage"/spack-build-*/ "$stage"/spack-src/)
[[ ${SPACK_SHORT_SPEC-} == *dev_path=* ]] && places+=("$SPACK_AGENT_SOURCE")
for place in "${places[@]}" "$stage"; do
    cd "$place" 2>/dev/null && break
done

(($#)) && exec "$@"
PS1='(failed build) \W \$ ' exec bash --noprofile --norc
