#!/usr/bin/env bash
# The key of the build's cache. hashFiles() cannot see an action's checkout, which is outside the workspace.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"
digest=$({
  ldd --version 2>&1 || true
  find Cargo.toml Cargo.lock cases manifests probes suite -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
} | sha256sum)
echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
