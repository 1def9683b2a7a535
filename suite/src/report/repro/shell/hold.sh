# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# hold_for SECONDS: waits, and looks for the bug meanwhile.
hold_for() {
  local end=$((SECONDS + $1))
  while ((SECONDS <= end)); do
    look
    sleep 0.5
  done
}
