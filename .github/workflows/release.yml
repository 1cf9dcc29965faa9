# A tag such as v0.2.0 makes a draft release, which a maintainer then publishes.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # A program needs a glibc as new as its builder's, and many clusters have this one's 2.28.
    container: almalinux:8
    steps:
      - run: dnf install --assumeyes gcc git-core gzip tar
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@stable
      - run: scripts/dist "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*.tar.gz*
          if-no-files-found: error

  draft:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
