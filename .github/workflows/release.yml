# A tag such as v1.2.3 becomes a release, with the two programs for each platform.
name: release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Linux gives the program that runs on the most.
          - {os: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {os: macos-14, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env: {NAME: "shakedown-${{ github.ref_name }}-${{ matrix.target }}"}
    steps:
      - uses: actions/checkout@v4
      - name: Build with the oldest Rust that is promised
        run: .github/action/build.sh
        env: {GITHUB_ACTION_PATH: "${{ github.workspace }}"}
      - name: Check the version, and the bundled cases
        working-directory: ${{ runner.temp }}
        run: test "$(shakedown --version)" = "shakedown ${GITHUB_REF_NAME#v}" && shakedown list
      - if: runner.os == 'Linux'
        working-directory: ${{ runner.temp }}
        run: shakedown run --tag core
      - name: Pack
        run: |
          mkdir "$NAME"
          cp "$RUNNER_TEMP"/shakedown/bin/* LICENSE "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.target }}", path: "shakedown-*.tar.gz"}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env: {GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}"}
