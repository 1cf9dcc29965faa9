#!/bin/bash
# In a Debian container: unpacks Debian's R into /archives, with a bin/R that works from any directory.
set -eu
cd /archives
# The lists and the cache are its own, so that the system's apt stays as it is.
own=$(mktemp --directory)
trap 'rm -rf "$own"' EXIT
mkdir "$own/lists" "$own/archives"
options=(--quiet -o "Dir::State::lists=$own/lists" -o "Dir::Cache=$own")
apt-get "${options[@]}" update
apt-get "${options[@]}" install --yes --download-only --no-install-recommends r-base-core
for package in "$own"/archives/*.deb; do dpkg --extract "$package" .; done
ln -sf ../../../../etc/R/{Makeconf,Rprofile.site,ldpaths,repositories} usr/lib/R/etc
ln -sf Renviron.ucf usr/lib/R/etc/Renviron
# shellcheck disable=SC2016  # R's own script expands this
sed -i -E 's#^(R_HOME_DIR|R_SHARE_DIR|R_INCLUDE_DIR|R_DOC_DIR)=/usr#\1=$R_TOP/usr#' usr/lib/R/bin/R
mkdir bin
cat >bin/R <<'SCRIPT'
#!/bin/bash
export R_TOP=$(dirname "$(dirname "$0")")
libraries=$(echo "$R_TOP"/usr/lib/*-linux-gnu)
export LD_LIBRARY_PATH=$libraries:$libraries/blas:$libraries/lapack
unset R_HOME
exec "$R_TOP/usr/lib/R/bin/R" "$@"
SCRIPT
chmod +x bin/R
