# shellcheck shell=bash
# Recipes expect the layout of NVIDIA's installer, in which these two lead into the target's directory.
target=$(cd "$PREFIX" && echo targets/*-linux)
ln --symbolic "$target/include" "$PREFIX/include"
ln --symbolic "$target/lib" "$PREFIX/lib64"
version=$("$PREFIX/bin/nvcc" --version | sed -En 's/.*, V([0-9.]+).*/\1/p')
declare_external "cuda@$version"
