#!/usr/bin/env bash
# Installs the release of the action's own commit, if there is one, and puts it on the PATH of later steps.
set -euo pipefail
# An action that is used by its path has no repository.
if [ -z "$ACTION_REPOSITORY" ]; then exit 0; fi
repository=$GITHUB_SERVER_URL/$ACTION_REPOSITORY
tag=v$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")

# For an annotated tag, the last line has the commit.
commit_of() { GIT_TERMINAL_PROMPT=0 git ls-remote "$repository" "refs/tags/$1" "refs/tags/$1^{}" | tail -n 1 | cut -f 1; }

# A branch may have moved since it was checked out, so only a tag or a commit counts.
released=$(commit_of "$tag") || exit 0
if [ -z "$released" ] || { [ "$ACTION_REF" != "$released" ] && [ "$(commit_of "$ACTION_REF")" != "$released" ]; }; then exit 0; fi

status=0
"$GITHUB_ACTION_PATH/scripts/install.sh" "$RUNNER_TEMP/shakedown/bin" "$repository/releases/download/$tag" || status=$?
# The tag comes before its files, and not every machine has some.
if [ "$status" = 3 ]; then exit 0; elif [ "$status" != 0 ]; then exit "$status"; fi
echo "$RUNNER_TEMP/shakedown/bin" >>"$GITHUB_PATH"
echo found=true >>"$GITHUB_OUTPUT"
