# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The bug: an acknowledged write is lost.

compare_keys() {
  local pod pod_uid pod_ip container why
  [ -s "$work/keys" ] || return 0
  candidates "${read_on[@]}" | sed -n "$read_asked" >"$work/asked"
  [ -s "$work/asked" ] || { echo "probe: there is no ready pod to read from" && return; }
  : >"$work/stored"
  while read -r pod pod_uid pod_ip container; do
    ask read_probe || { printf '%s\n' "probe: $why" && return; }
    { cat "$work/answer" && echo; } | tr -cs 'A-Za-z0-9' '\n' >>"$work/stored"
  done <"$work/asked"
  awk '
    FILENAME == ARGV[1] { stored[$1] = 1; next }
    !($1 in stored) { lost++; keys = keys " " $1 }
    END { if (lost) print "data: " lost " of " FNR " acknowledged writes are lost:" keys }' "$work/stored" "$work/keys"
}

# Proves that the probe can see the keys. Otherwise a wrong probe would look like lost data.
read_back() {
  local limit=$((SECONDS + 10))
  while :; do
    compare_keys >"$work/lacks"
    [ -s "$work/lacks" ] || return 0
    ((SECONDS <= limit)) || give_up "the keys that were just written cannot be read: $(cat "$work/lacks")"
    sleep 0.2
  done
}
