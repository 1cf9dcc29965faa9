# shellcheck shell=bash
# What the scripts beside this one may call. They run as root while the image is built, and are given
# $PACKAGE, the virtual packages that it $PROVIDES, its $PREFIX, and the directory of its $SCOPE.
shopt -s nullglob
# shellcheck disable=SC2034  # the other scripts use it
LIB=/usr/lib/$(gcc -print-multiarch)
mkdir -p "$PREFIX"/{bin,lib/pkgconfig}

# Writes the Spack scope in which this spec is all that the package can be. A second colon replaces
# what the site says of it.
declare_external() {
    local virtual
    mkdir -p "$SCOPE"
    {
        echo "packages:"
        echo "  $PACKAGE:: {buildable: false, externals: [{spec: '$1', prefix: '$PREFIX'}]}"
        for virtual in $PROVIDES; do echo "  $virtual:: {require: [$PACKAGE]}"; done
    } >"$SCOPE/packages.yaml"
}

# Unpacks the parts of a Debian package that match the patterns, and installs nothing that it depends
# on. A -dev package would bring other libraries' headers, and hide a recipe's missing dependency.
unpack() {
    local directory
    directory=$(mktemp --directory)
    (cd "$directory" && apt-get -o APT::Sandbox::User=root download "$1")
    dpkg-deb --fsys-tarfile "$directory"/*.deb |
        tar --extract --directory / --keep-directory-symlink --wildcards "${@:2}"
    rm -r "$directory"
}

# The upstream version of an installed Debian package: 4.2.1 of 4.3.0+really4.2.1-1.
version_of() {
    dpkg-query --show --showformat '${source:Upstream-Version}' "$1" | sed -E 's/.*really//; s/[+~].*//'
}

# Links files and directories into a directory of the prefix. Spack would search all of /usr.
offer() {
    mkdir -p "$PREFIX/$1"
    cp --recursive --symbolic-link --force --dereference "${@:2}" "$PREFIX/$1"
}

# Links an MPI's programs into the prefix without their suffix, and takes its compilers off PATH.
offer_mpi() {
    local program
    for program in /usr/bin/mpi*."$1"; do
        ln --symbolic "$program" "$PREFIX/bin/$(basename "$program" ".$1")"
    done
    rm --force /usr/bin/mpi{cc,CC,c++,cxx,f77,f90,fort}
}
