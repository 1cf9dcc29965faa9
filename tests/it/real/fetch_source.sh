#!/bin/bash
# In a Debian container: downloads the upstream archive of NAME/SUITE into /archives.
set -eu
# shellcheck disable=SC2016  # apt expands this
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | head -1)
rm -f /etc/apt/sources.list.d/*
echo "deb-src $mirror ${1#*/} main" >/etc/apt/sources.list
apt-get update --quiet
cd /archives
apt-get source --quiet --only-source --download-only --tar-only "$1"
