#!/bin/sh
# Puts the mounted Spack on every PATH, a login shell's included.
exec /opt/spack/bin/spack "$@"
