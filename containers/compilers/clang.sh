#!/bin/bash
# Makes conda-forge's Clang a compiler for this system, as clang-MAJOR and clang++-MAJOR.
# Usage: clang.sh PREFIX MAJOR
#
# Left alone it would look for conda's C and C++ libraries. It gets those of the system's gcc.
set -euo pipefail
prefix=$1 major=$2 here=$(dirname "$0")
rm -f "$prefix"/bin/*.cfg "$prefix"/lib/lib{stdc++,gcc_s,gomp,atomic,quadmath,itm}.so
resources=$("$prefix/bin/clang" -print-resource-dir)
cp --remove-destination "$prefix/include/omp.h" "$resources/include/"
bash "$here/runtime-only.sh" "$prefix"

declare -A modes=([clang]=gcc [clang++]=g++)
for name in clang clang++; do
    cat >"/usr/local/bin/$name-$major" <<END
#!/bin/sh
exec $prefix/bin/clang --driver-mode=${modes[$name]} --target=$(gcc -dumpmachine) --sysroot=/ "\$@"
END
    chmod +x "/usr/local/bin/$name-$major"
done
ln -s "$prefix/lib/libomp.so" /usr/local/lib/libomp.so
ldconfig
bash "$here/probe.sh" {clang,clang++}-"$major"
