# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Asking the application.

# candidates GROUP...: the ready pods of these groups, as "NAME UID IP CONTAINER".
candidates() {
  rows 'pod && ready && (i = index(chosen, " " group " ")) { print i, length(name), name, uid, ip, container }' \
    chosen=" $* " now | sort -k1,1n -k2,2n -k3,3 | cut -d ' ' -f 3-
}

# ask PROBE: runs it for $pod, and leaves its output in the file "answer". If it fails, $why says why.
ask() {
  local expect=''
  if "$1" >"$work/raw" 2>"$work/errors"; then
    tr -d '\r\000' <"$work/raw" >"$work/answer"
    if [ -z "$expect" ] || grep -Eq -- "$expect" "$work/answer"; then return 0; fi
  fi
  why="$1 failed on $pod: $(cat "$work/errors" "$work/raw" | tr '\n\000' '  ' | cut -c 1-300)"
  return 1
}
