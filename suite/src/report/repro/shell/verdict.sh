# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Verdicts. Only `bug` exits 1, and only `no_bug` exits 0: every other way out is 2.

say() { printf '%s\n' "$*" | tr -d '\000-\010\013-\037\177' | sed 's/^/repro: /'; }

step() {
  judge
  say "step $1: $2"
}

give_up() {
  say "CANNOT TELL: $*"
  status=2
  exit
}

bug() {
  [ "$settled" = 1 ] || give_up "the untouched resource failed: $*"
  say "BUG SEEN: $*"
  status=1
  exit
}

no_bug() {
  check_operator
  [ -z "$doubt" ] || give_up "the bug did not show, but $doubt"
  say "BUG NOT SEEN: $*"
  status=0
  exit
}

# What must hold at every moment, once the untouched resource has settled.
judge() {
  [ "$settled" = 1 ] || return 0
  check_watches # if: watch
  check_runaway # if: no-runaway
  check_destroyed # if: no-destroy
  check_undersized # if: undersized
}
