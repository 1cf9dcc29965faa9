# Copy to .github/workflows/updates.yml in your fork of a package repository. Set the repository
# variables SPACK_AGENT_REPOSITORY (the owner/name of your copy of spack-agent), UPSTREAM (where the
# pull requests go) and MAINTAINER, and the secret UPDATE_TOKEN, which may push to the fork and
# open pull requests upstream.
name: Update recipes

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: updates

jobs:
  update:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.UPSTREAM }}
          path: recipes
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.SPACK_AGENT_REPOSITORY }}
          path: spack-agent
          persist-credentials: false

      - name: Build spack-agent
        run: cargo install --locked --path spack-agent --bin spack-agent

      # Builds run in containers, which get none of these variables.
      - name: Update
        env:
          MAINTAINER: ${{ vars.MAINTAINER }}
          SPACK_AGENT_GITHUB_TOKEN: ${{ secrets.UPDATE_TOKEN }}
        run: |
          git -C recipes config user.name "$MAINTAINER"
          git -C recipes config user.email "$MAINTAINER@users.noreply.github.com"
          status=0
          spack-agent update --packages recipes --maintainer "$MAINTAINER" --recursive \
            --max-time 5h --max-disk 10g --open-prs=5 --quiet >summary.txt || status=$?
          sed 's/^/    /' summary.txt >>"$GITHUB_STEP_SUMMARY"
          # 2 is a night on which some updates failed, or had no turn.
          test "$status" = 0 || test "$status" = 2

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: diffs
          path: ~/.cache/spack-agent/campaigns/update-*/packages/*/change.diff
          if-no-files-found: ignore
