name: Shakedown
description: Runs the conformance suite against a stateful Kubernetes operator.
branding: {icon: check-circle, color: blue}
inputs:
  command:
    description: run, doctor, lint or merge
    default: run
  profile:
    description: The operator's profile. The default is shakedown.yaml if there is one, or else the bundled reference operator.
    default: ""
  set:
    description: The profile's values, one KEY=VALUE on each line
    default: ""
  cluster:
    description: local, kind or existing
    default: local
  shard:
    description: I/N, to run the Ith of N parts of the cases
    default: ""
  report-dir:
    description: Where the reports go
    default: reports
  args:
    description: More arguments, one on each line, such as cases, flags or the folders to merge
    default: ""
runs:
  using: composite
  steps:
    - id: release
      name: Download Shakedown, if this commit has a release
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/.github/action/download.sh"'
    - id: source
      name: Identify this version of Shakedown
      if: steps.release.outputs.found != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/identify.sh"'
    - name: Restore its build
      id: cache
      if: steps.release.outputs.found != 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/shakedown
        key: shakedown-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    - name: Build Shakedown
      if: steps.release.outputs.found != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/build.sh"'
    # Saved now, since a job that finds a bug would save nothing at its end.
    - if: steps.release.outputs.found != 'true' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/shakedown
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - name: Run Shakedown
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SET: ${{ inputs.set }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/.github/action/run.sh"'
