# A tag such as v1.2.3 becomes a release, as .goreleaser.yaml describes it.
name: release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
jobs:
  release:
    # Zig links for Linux anywhere, but for macOS it needs Apple's SDK.
    runs-on: macos-15
    timeout-minutes: 90
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - name: Check that Cargo.toml has this version and this repository
        run: |
          grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -xF "repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
      - name: Install the oldest Rust that is promised, and Zig
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal --no-self-update "$rust"
          echo "RUSTUP_TOOLCHAIN=$rust" >>"$GITHUB_ENV"
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.1 ziglang==0.17.1
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - name: Tell the installer its release
        run: |
          mkdir -p target
          sed "s|@RELEASE@|$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME|" scripts/install.sh >target/install.sh
      - uses: goreleaser/goreleaser-action@v6
        with: {version: "~> v2", args: release --timeout 80m}
        env: {GITHUB_TOKEN: "${{ github.token }}"}
  try:
    needs: release
    strategy:
      fail-fast: false
      matrix: {os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 10
    steps:
      - run: curl -fsSL "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME/install.sh" | sh -s bin
      - run: bin/shakedown list
      - if: matrix.os == 'ubuntu-24.04'
        run: bin/shakedown run --tag core
