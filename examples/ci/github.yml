# Copy to .github/workflows/verify.yml in a package repository, and set the repository variable
# SPACK_AGENT_REPOSITORY to the owner/name of your copy of spack-agent.
name: Verify recipes

on: pull_request

permissions:
  contents: read

concurrency:
  group: verify-${{ github.ref }}
  cancel-in-progress: true

jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          path: recipes
          fetch-depth: 0
          # Recipes are code, and they can read this clone.
          persist-credentials: false

      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.SPACK_AGENT_REPOSITORY }}
          path: spack-agent
          persist-credentials: false

      - uses: ./spack-agent
        with:
          packages: recipes
          changed: origin/${{ github.base_ref }}
          # In one job: alone, a toolchain that a recipe rules out would verify nothing, and fail.
          toolchain: gcc,clang,oneapi
          args: --test

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: spack-agent-reports
          path: spack-agent-reports
