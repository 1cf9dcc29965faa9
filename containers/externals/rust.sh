# shellcheck shell=bash
rm --recursive --force "$PREFIX/share/doc"
version=$("$PREFIX/bin/rustc" --version | cut --delimiter=' ' --fields=2)
declare_external "rust@$version"
