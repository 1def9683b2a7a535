#!/usr/bin/env bash
# Builds the action's own checkout, unless the cache has supplied it, and puts it on the PATH of later steps.
set -euo pipefail
root=$RUNNER_TEMP/shakedown
if [ ! -x "$root/bin/shakedown" ]; then
  # The workspace may pin a Rust of its own, and the runner's may be older than ours.
  cd "$GITHUB_ACTION_PATH"
  if command -v rustup >/dev/null; then
    RUSTUP_TOOLCHAIN=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    export RUSTUP_TOOLCHAIN
    rustup toolchain install --profile minimal --no-self-update "$RUSTUP_TOOLCHAIN"
  fi
  cargo install --locked --path . --root "$root" --target-dir "$RUNNER_TEMP/shakedown-build"
fi
echo "$root/bin" >>"$GITHUB_PATH"
