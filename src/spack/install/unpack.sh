#!/bin/bash
# Unpacks an archive into source/, after downloading it if a URL is given. Usage: unpack.sh FILE [URL]
set -euo pipefail
cd "$SPACK_AGENT_STATE"
if [ $# -gt 1 ]; then
    curl --fail --location --silent --show-error --globoff --connect-timeout 30 \
        --proto '=http,https,ftp' --output "$1" --url "$2"
fi
mkdir unpacked
if [ "$(head --bytes=2 "$1" | tr -d '\0')" = PK ]; then
    unzip -q "$1" -d unpacked </dev/null
else
    tar --extract --no-same-owner --file "$1" --directory unpacked
fi
chmod -R u+rwX unpacked
# As Spack does, enter the archive's only directory. Hidden entries do not count.
set -- unpacked/*
if [ $# = 1 ] && [ -d "$1" ] && [ ! -L "$1" ]; then
    printf %s "${1#unpacked/}" >top-directory
    mv "$1" source
else
    mv unpacked source
fi
