# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The bug: something is deleted that the spec still wants.
# A UID never comes back, so no deletion is missed. kubectl cannot tell who asked for it: what this script deleted,
# and what went with that, is left out, and the rest is taken for the operator's doing.

check_destroyed() {
  local found
  rows 'pod && !ready && !terminating { print name }' now >>"$work/failed.list"
  found=$(rows '
    function lost(object) { return !(object in live) && !index(since, "deleted:" object) && !index(since, "deleted:" above[object] " ") }
    file == "failed.list" { failed[$1] = 1; next }
    file == "old" { old[uid] = 1; next }
    file == "now" { if (!terminating) live[uid] = 1; next }
    { title[uid] = kind " " name; above[uid] = owner; if (claim) claim_uid[name] = uid }
    pod && group != "" {
      member[uid] = name; of[uid] = group; number[uid] = ordinal; mounts[uid] = claims; count[group]++
      if (ordinal < 0 || (group in set && set[group] != owner)) mixed[group] = 1
      set[group] = owner
    }
    END {
      if (since ~ /opaque/ && rollout == "recreate") exit
      for (p in member) {
        g = of[p]; home = above[p]; what = ""
        if (title[above[home]] ~ /^Deployment /) home = above[home]
        if (home in old || (replaces_failed && member[p] in failed)) continue
        calm = since !~ /edit|opaque/ && !index(since, " disturbed:" g " ") && !(member[p] in failed)
        if (victim == "pod" && calm && lost(p)) what = title[p]
        if (victim == "workload" && home in title && lost(home) && !(recreates && since ~ /edit|opaque|disowned/ && p in live)) what = title[home]
        for (i = split(mounts[p], list, " "); i > 0; i--)
          if (victim == "claim" && list[i] in claim_uid && lost(claim_uid[list[i]])) what = "claim " list[i]
        # One StatefulSet sheds its highest ordinals. Any other arrangement may give up whichever members it likes.
        if (what != "" && (g in mixed ? ++given_up[g] > count[g] - least[g] : number[p] < least[g])) {
          print what " was deleted, though the spec still wants it"; exit
        }
      }
    }' since="$since_settled " rollout="$rollout" victim="$victim" replaces_failed="$replaces_failed_members" \
    recreates="$recreates_workloads" failed.list old now settled)
  [ -z "$found" ] || bug "$found"
}
