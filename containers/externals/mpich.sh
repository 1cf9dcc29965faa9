# shellcheck shell=bash
# MPICH's wrappers are scripts, so the prefix gets copies that name it in place of /usr.
unpack libmpich-dev ".$LIB/mpich/include"
offer_mpi mpich
offer bin /usr/bin/{mpichversion,hydra_pmi_proxy}
offer include "$LIB"/mpich/include/*
offer lib "$LIB"/libmpich*.so.*
for part in "" cxx fort; do
    ln --symbolic "$LIB/libmpich$part.so.12" "$PREFIX/lib/libmpich$part.so"
    ln --symbolic "$LIB/libmpich$part.so.12" "$PREFIX/lib/libmpi$part.so"
done
sed --in-place --regexp-extended \
    "s#^(includedir|modincdir)=.*#\1=$PREFIX/include#; s#^libdir=.*#libdir=$PREFIX/lib#" \
    "$PREFIX"/bin/mpi{cc,c++,cxx,f77,f90,fort}
declare_external "mpich@$(version_of mpich) +fortran"
