#!/bin/bash
# Makes conda-forge's GCC a compiler for this system, as gcc-MAJOR, g++-MAJOR and gfortran-MAJOR.
# Usage: gcc.sh PREFIX MAJOR
#
# It was built for a sysroot with an old C library, against which the system's libraries do not link.
set -euo pipefail
prefix=$1 major=$2 here=$(dirname "$0")
drivers=("$prefix"/bin/*-conda*-linux-gnu-gcc)
driver=${drivers[0]%gcc}
own=$(dirname "$("${driver}gcc" -print-libgcc-file-name)")
libraries=$(dirname "$(realpath "$(gcc -print-file-name=crt1.o)")")

# These are patched copies of the old C library's headers.
find "$own/include-fixed" -type f ! -name limits.h ! -name syslimits.h -delete
# Its links to conda's assembler and linker lead nowhere.
find "$prefix" -xtype l -delete
# As in Debian, every version links to the newest libstdc++, which the system's libraries may need.
find "$prefix" -name libstdc++.so -exec ln -sf "$prefix/lib/libstdc++.so.6" {} \;
bash "$here/runtime-only.sh" "$prefix"

# It is told of the system's root, and knows nothing of Debian's directories for each architecture.
[[ -f $own/specs ]] || "${driver}gcc" -dumpspecs >"$own/specs"
cat >>"$own/specs" <<END

*self_spec:
+ %{!-sysroot*:--sysroot=/} -B$libraries/ -idirafter /usr/include/$(gcc -print-multiarch)

END

for name in gcc g++ gfortran; do
    ln -s "$driver$name" "/usr/local/bin/$name-$major"
done
bash "$here/probe.sh" {gcc,g++,gfortran}-"$major"
