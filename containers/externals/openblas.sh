# shellcheck shell=bash
headers=${LIB/lib/include}/openblas-pthread
unpack libopenblas-pthread-dev --exclude '*.a' ".$headers" ".$LIB/openblas-pthread"
offer include "$headers"/*
offer lib "$LIB"/openblas-pthread/{cmake,libopenblas.so*}
offer lib/pkgconfig "$LIB"/openblas-pthread/pkgconfig/openblas.pc
declare_external "openblas@$(version_of libopenblas0-pthread) threads=pthreads +dynamic_dispatch"
