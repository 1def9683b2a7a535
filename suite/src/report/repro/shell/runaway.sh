# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The bug: a replaced workload grows, or a group has more pods than its size and the promised surge.

check_runaway() {
  local found
  found=$(rows '
    !begun++ { rollouts = gsub(/rollout/, "", since); if (!rollouts && since ~ /opaque/) rollouts = 1 }
    file == "old" { old[uid] = 1; next }
    file == "judged" { judged[uid] = version; next }
    { fresh = version > judged[uid] + 0 }
    pod {
      count[of[uid]]--; of[uid] = gone || terminating ? "" : group; count[of[uid]]++
      allowed = most[group] * (rollout == "recreate" ? 1 + rollouts : 1) + surge
      if (fresh && of[uid] != "" && count[group] > allowed) {
        print "group " group " grew to " count[group] " pods, but at most " allowed " are allowed"; exit
      }
    }
    workload && group != "" {
      if (!(uid in old)) successor[kind, group] = gone ? "" : name
      else if (fresh && uid in had && replicas > had[uid] && successor[kind, group] != "") {
        print "the old " kind " " name " grew from " had[uid] " to " replicas " replicas while " successor[kind, group] " was replacing it"
        exit
      }
      had[uid] = replicas
    }' since="$since_settled" rollout="$rollout" surge="$surge" old judged "${watched[@]/%/.log}")
  [ -z "$found" ] || bug "$found"
}
