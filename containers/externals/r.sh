# shellcheck shell=bash
# Spack's recipe sets R_HOME to rlib/R in the prefix, and R complains of any home but its own.
mkdir -p "$PREFIX/rlib"
ln --symbolic /usr/lib/R "$PREFIX/rlib/R"
sed --in-place --follow-symlinks "s#^R_HOME_DIR=.*#R_HOME_DIR=$PREFIX/rlib/R#" /usr/bin/R /usr/lib/R/bin/R
offer bin /usr/bin/{R,Rscript}

# What Spack has R read after its Makeconf. These names are those of Spack's compiler wrappers. R's
# BLAS and LAPACK are named by their files, since the links that -lblas needs come with the headers.
cat >/usr/lib/R/etc/Makeconf.spack <<MAKEFILE
CC = cc
CC17 = cc -std=gnu17
CXX = c++ -std=gnu++17
$(printf 'CXX%s = c++\n' 11 14 17 20 23)
FC = f95
BLAS_LIBS = -l:libblas.so.3
LAPACK_LIBS = -l:liblapack.so.3
MAKEFILE
declare_external "r@$(version_of r-base-core)"
