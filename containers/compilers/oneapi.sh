#!/bin/bash
# Trims conda-forge's icx and icpx in /opt/oneapi, and gives them LLVM's OpenMP.
set -euo pipefail
cd /opt/oneapi
cp include/omp.h lib/clang/*/include/
rm -f lib/libsycl-jit.so*
rm -f bin/compiler/{clang-tidy,clangd,clang-include-fixer,modularize,llc,llvm-dwp,clang-linker-wrapper}
LD_LIBRARY_PATH=$PWD/lib bash "$(dirname "$0")/probe.sh" "$PWD/bin/icx" "$PWD/bin/icpx"
