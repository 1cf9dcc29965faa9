name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # For Apptainer and llama.cpp.
      - uses: mamba-org/setup-micromamba@v2
      # Ubuntu keeps user namespaces from programs that have no AppArmor profile.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # As root, which the tests' own Slurm daemons need.
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" .ci/run --all
