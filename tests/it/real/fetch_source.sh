#!/bin/bash
# In a Debian container: downloads the upstream archive of NAME/SUITE into /archives.
# The sources and lists are its own, so that the system's apt stays as it is.
set -eu
cd /archives
own=$(mktemp --directory)
trap 'rm -rf "$own"' EXIT
# shellcheck disable=SC2016  # apt expands this
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | head -1)
echo "deb-src $mirror ${1#*/} main" >"$own/sources.list"
mkdir "$own/lists"
options=(--quiet -o "Dir::Etc::sourcelist=$own/sources.list" -o Dir::Etc::sourceparts=-)
options+=(-o "Dir::State::lists=$own/lists" -o "Dir::Cache=$own")
apt-get "${options[@]}" update
apt-get "${options[@]}" source --only-source --download-only --tar-only "$1"
