#!/bin/bash
# Removes the headers of the libraries that came along with a compiler, and the names that `-l` would
# find them by, since they would hide a recipe's missing dependency.
# Usage: runtime-only.sh PREFIX
set -euo pipefail
cd "$1"
rm -rf include lib/pkgconfig lib/cmake share/{doc,info,man}
for name in z zstd lzma xml2 iconv charset gmp gmpxx mpfr mpc isl 'icu*'; do
    find lib -maxdepth 1 \( -name "lib$name.so" -o -name "lib$name.a" \) -delete
done
