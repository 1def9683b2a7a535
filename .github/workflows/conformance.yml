name: conformance
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: {shard: [1, 2]}
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with: {shard: "${{ matrix.shard }}/2"}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: {name: "shard-${{ matrix.shard }}", path: reports}
  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: shard-*, path: shards}
      - uses: ./
        with: {command: merge, args: shards}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: {name: reports, path: reports}
