# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# within SECONDS PROGRAM...: runs a program in the folder of --workdir, and ends it if it takes too long.
within() {
  local limit=$((SECONDS + $1)) child
  (cd "$workdir" && exec -- "${@:2}") </dev/null &
  child=$!
  while kill -0 "$child" 2>/dev/null; do
    if ((SECONDS > limit)); then
      kill -9 "$child"
      echo "$2 did not end within $1 s" >&2
      return 1
    fi
    sleep 0.03
  done
  wait "$child"
}
