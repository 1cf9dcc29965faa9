# shellcheck shell=sh
# Keeps the modules that came with the image from standing in for a package's dependencies.
# Sourced after `spack load`, with this directory in $SPACK_AGENT_IMAGE, and the names of the package's
# external dependencies in $SPACK_AGENT_EXTERNALS. A site that declares such a module may use them.
case " $SPACK_AGENT_EXTERNALS" in
*" py-"*) ;;
*) export PYTHONPATH="$SPACK_AGENT_IMAGE${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
case " $SPACK_AGENT_EXTERNALS" in
*" perl-"*) ;;
*) export PERL5LIB="${PERL5LIB:+$PERL5LIB:}$SPACK_AGENT_IMAGE" PERL5OPT="-MOnlyDeclared ${PERL5OPT-}" ;;
esac
case " $SPACK_AGENT_EXTERNALS" in
*" r-"*) ;;
*) export R_LIBS_SITE=/dev/null R_LIBS_USER=/dev/null ;;
esac

# The Python that Spack builds also answers to `python`, and Debian's does not.
case " $SPACK_AGENT_EXTERNALS " in
*" python "*)
    if ! command -v python >/dev/null && alias=$(mktemp -d); then
        ln -s "$(command -v python3)" "$alias/python"
        export PATH="$PATH:$alias"
    fi
    ;;
esac
