name: spack-agent verify
description: Builds Spack recipes with gcc, clang and oneAPI in throwaway Podman containers
branding:
  icon: check-circle
  color: green

inputs:
  specs:
    description: What to build, one spec to a line
    default: ""
  changed:
    description: Also build what was touched since this commit or branch; needs fetch-depth 0
    default: ""
  packages:
    description: The clone of spack-packages, or another package repository
    default: .
  toolchain:
    description: gcc, clang, oneapi, a version such as gcc@12, or several with commas
    default: gcc
  args:
    description: Other arguments of spack-agent verify, one to a line
    default: ""
  reports:
    description: The directory for the reports and the logs
    default: spack-agent-reports
  cache:
    description: Whether to keep the download volume between jobs
    default: "true"

outputs:
  json:
    description: The path of the JSON report
    value: ${{ inputs.reports }}/report.json
  junit:
    description: The path of the JUnit report
    value: ${{ inputs.reports }}/junit.xml
  markdown:
    description: The path of the report for a pull request
    value: ${{ inputs.reports }}/report.md

runs:
  using: composite
  steps:
    # hashFiles sees only the workspace, and the action's files are outside it.
    - id: source
      name: Identify this version of spack-agent
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find Cargo.* build.rs src containers skills -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/spack-agent/bin" >>"$GITHUB_PATH"

    - id: program
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/spack-agent
        key: spack-agent-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - name: Build spack-agent
      if: steps.program.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --bin spack-agent --root "$RUNNER_TEMP/spack-agent"

    # At once, since a cache that is saved at the end of the job is lost when a recipe fails.
    - if: steps.program.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/spack-agent
        key: ${{ steps.program.outputs.cache-primary-key }}

    - id: downloads
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/spack-agent-downloads.tar
        key: spack-agent-downloads-${{ github.run_id }}
        restore-keys: spack-agent-downloads-

    - name: Import the downloads
      if: steps.downloads.outputs.cache-matched-key != ''
      shell: bash
      run: spack-agent cache import "$RUNNER_TEMP/spack-agent-downloads.tar"

    # Inputs come through the environment, so that none can become shell code.
    - name: Verify
      shell: bash
      env:
        SPECS: ${{ inputs.specs }}
        CHANGED: ${{ inputs.changed }}
        PACKAGES: ${{ inputs.packages }}
        TOOLCHAIN: ${{ inputs.toolchain }}
        ARGS: ${{ inputs.args }}
        REPORTS: ${{ inputs.reports }}
      run: |
        mapfile -t specs < <(grep '[^[:space:]]' <<<"$SPECS")
        mapfile -t args < <(grep '[^[:space:]]' <<<"$ARGS")
        exec spack-agent verify --packages="$PACKAGES" --toolchain="$TOOLCHAIN" \
          --logs="$REPORTS" --junit="$REPORTS/junit.xml" --markdown="$REPORTS/report.md" \
          ${CHANGED:+"--changed=$CHANGED"} "${args[@]}" -- "${specs[@]}"

    # The key is the content's digest, so a job that downloaded nothing uploads nothing.
    - id: export
      name: Export the downloads
      if: ${{ !cancelled() && steps.downloads.outcome == 'success' }}
      shell: bash
      run: |
        archive=$RUNNER_TEMP/spack-agent-downloads.tar
        rm -f "$archive"
        spack-agent cache export "$archive"
        digest=$(sha256sum <"$archive")
        echo "key=spack-agent-downloads-${digest%% *}" >>"$GITHUB_OUTPUT"

    - if: ${{ !cancelled() && steps.export.outcome == 'success' && steps.export.outputs.key != steps.downloads.outputs.cache-matched-key }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/spack-agent-downloads.tar
        key: ${{ steps.export.outputs.key }}
