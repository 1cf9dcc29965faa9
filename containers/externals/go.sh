# shellcheck shell=bash
version=$(sed --quiet '1s/^go//p' "$PREFIX/go/VERSION")
declare_external "go@$version"
