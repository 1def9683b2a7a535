# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Returns the moment that no group has more pods than it wants. It reads the watch, and so loses no time.
wait_until_removed() {
  local surplus looked=$SECONDS began moved turn seen still_looks
  begin_wait
  while :; do
    surplus=$(rows '
      { of[uid] = gone ? "" : group }
      END { for (uid in of) count[of[uid]]++; for (g in want) if (count[g] > want[g]) print g }' pods.log)
    [ -n "$surplus" ] || break
    sleep 0.03
    ((SECONDS - looked >= 5)) || continue
    look
    compare_pods | sed -n '/^turn: /p; / pods, more than /p' >"$work/lacks"
    if lacks '^converges: '; then wait_on; fi
    looked=$SECONDS
  done
  note_removed pods.log # if: volumes
}
