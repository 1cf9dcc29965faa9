# shellcheck shell=bash
# Open MPI's wrappers look for its headers where Debian puts them, which no compiler searches.
unpack libopenmpi-dev ".$LIB/openmpi" ".$LIB/fortran"
offer_mpi openmpi
offer bin /usr/bin/ompi_info
offer include "$LIB"/openmpi/include/* "$LIB"/fortran/*/openmpi/*.mod
offer lib "$LIB"/openmpi/lib/lib{mpi,open-}*.so "$LIB"/lib{mpi,mpi_*}.so.40 "$LIB"/libopen-*.so.*
offer lib/pkgconfig "$LIB"/openmpi/lib/pkgconfig/ompi*.pc
declare_external "openmpi@$(version_of openmpi-bin) +fortran"
