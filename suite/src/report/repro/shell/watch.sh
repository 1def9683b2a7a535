# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Watches. They record every change, so that a state that lasts a moment is not missed.

start_watches() {
  local kind event
  event=$(printf '%s' "$row" | sed 's/{[.]/{.object./g')
  for kind in "${watched[@]}"; do
    : >"$work/$kind.log"
    kubectl get "$kind" --watch --output-watch-events -o jsonpath="{.type}|$event" \
      >>"$work/$kind.log" 2>>"$work/watch-errors" &
    watchers+=" $!"
  done
}

check_watches() {
  local watcher
  for watcher in $watchers; do
    kill -0 "$watcher" 2>/dev/null || give_up "a watch has ended, so changes may be missing. $(cat "$work/watch-errors")"
  done
}

# Waits until the watches have delivered all that the last look saw.
catch_up() {
  local behind limit=$((SECONDS + 60))
  while :; do
    check_watches
    behind=$(rows '
      file != "now" { delivered[uid] = version }
      file == "now" && index(watched, " " tolower(kind) "s ") && delivered[uid] + 0 < version { print name }
    ' watched=" ${watched[*]} " "${watched[@]/%/.log}" now)
    [ -n "$behind" ] || return 0
    ((SECONDS < limit)) || give_up "the watches lag behind the cluster"
    sleep 0.1
  done
}
