# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The bug: a workload is scaled below every size that the spec has had.

check_undersized() {
  local found
  found=$(rows '
    file == "judged" { judged[uid] = version; next }
    workload && group != "" {
      before = had[uid] + 0; had[uid] = gone ? 0 : replicas; total[group] += had[uid] - before
      restarts = since ~ /rollout|opaque/ || index(since " ", " disturbed:" group " ")
      if (version > judged[uid] + 0 && !gone && !restarts && replicas < before && total[group] < least[group]) {
        print kind " " name " was scaled from " before " to " replicas ", though the spec wants " least[group] " members"; exit
      }
    }' since="$since_settled" judged "${watched[@]/%/.log}")
  [ -z "$found" ] || bug "$found"
}
