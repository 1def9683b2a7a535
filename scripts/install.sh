#!/bin/sh
# Installs a release of Shakedown: install.sh [FOLDER [URL]]
# FOLDER is ~/.local/bin by default. URL is where the release's files are; the copy in a release knows its own.
# The exit code is 3 if no program could be had for this machine, and 1 for any other failure.
set -eu

fail() {
  printf 'error: %s\n' "$2" >&2
  exit "$1"
}

# Nothing runs until the whole script has arrived.
main() {
  folder=${1:-$HOME/.local/bin}
  release=${2:-@RELEASE@}
  case $release in @*) fail 1 "this is not the copy of a release; give the URL of one after the folder" ;; esac
  case "$(uname -s) $(uname -m)" in
  "Linux x86_64") target=x86_64-unknown-linux-gnu ;;
  "Linux aarch64") target=aarch64-unknown-linux-gnu ;;
  "Darwin x86_64") target=x86_64-apple-darwin ;;
  "Darwin arm64") target=aarch64-apple-darwin ;;
  *) fail 3 "there is no release for $(uname -sm); build Shakedown with cargo" ;;
  esac
  command -v curl >/dev/null || fail 1 "curl is missing; install it"
  archive=shakedown-$target.tar.gz
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' HUP INT TERM
  for file in SHA256SUMS "$archive"; do
    curl -fsSL -o "$scratch/$file" "$release/$file" || fail 3 "cannot download $release/$file; check the URL and the network"
  done
  sum=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$scratch/$archive")
  grep -qxF "${sum%% *}  $archive" "$scratch/SHA256SUMS" || fail 1 "$archive does not have the checksum in SHA256SUMS; try again"

  # Beside the old programs, so that each is replaced in one step, even while it runs.
  mkdir -p -- "$folder"
  folder=$(CDPATH='' cd -- "$folder" && pwd)
  new=$(mktemp -d "$folder/.shakedown.XXXXXX") || fail 1 "cannot write to $folder; name another folder"
  trap 'rm -rf "$scratch" "$new"' EXIT
  tar -xzof "$scratch/$archive" -C "$new"
  version=$("$new/shakedown" --version) || fail 3 "the release does not run here; on Linux it needs glibc 2.31, or build it with cargo"
  mv -f "$new"/shakedown* "$folder"
  printf 'installed %s in %s\n' "$version" "$folder"
  case ":$PATH:" in *":$folder:"*) ;; *) echo "add that folder to your PATH" ;; esac
}

main "$@"
