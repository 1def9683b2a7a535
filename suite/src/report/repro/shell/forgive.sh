# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The operator does not promise to keep what was written just before a deletion.
forgive_last_writes() {
  [ -s "$work/keys" ] || return 0
  awk -v before=$((SECONDS - loses_last_writes)) '$2 < before' "$work/keys" >"$work/older-keys"
  mv "$work/older-keys" "$work/keys"
  [ -s "$work/keys" ] || doubt="every write was so recent that it may be lost. $instead"
}
