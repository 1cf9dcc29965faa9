#!/bin/bash
# Shows that a compiler's programs link to the system's libraries, and run with OpenMP.
# Usage: probe.sh CC CXX [FC]
set -euo pipefail
scratch=$(mktemp -d)
cd "$scratch"
echo '#include <crypt.h>
#include <omp.h>
int main(void) { return !crypt("a", "bc") || omp_get_max_threads() < 1; }' >a.c
echo '#include <iostream>
#include <stdexcept>
#include <thread>
int main() {
    std::thread([] {}).join();
    try { throw std::runtime_error("c++"); } catch (std::exception &it) { std::cout << it.what(); }
}' >a.cc
printf '%s\n' 'use omp_lib' 'print *, omp_get_max_threads()' 'end' >a.f90
if ! { "$1" -fopenmp a.c -lcrypt && ./a.out && "$2" -std=c++11 -pthread a.cc && ./a.out &&
    { [[ -z ${3-} ]] || { "$3" -fopenmp a.f90 && ./a.out; }; }; }; then
    echo "ERROR: conda-forge's $1 does not work with this system's libraries"
    exit 1
fi
rm -r "$scratch"
