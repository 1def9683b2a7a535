# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# delete_pods most|all
delete_pods() {
  local name uid group names=()
  look
  rows 'pod && group != "" && !terminating { print index(groups " ", group " "), length(name), name, uid, group }' now |
    sort -k1,1n -k2,2n -k3,3 >"$work/members"
  awk -v share="$1" -v count="$(wc -l <"$work/members")" 'share == "all" || NR <= count / 2 + 1' "$work/members" >"$work/picked"
  forgive_last_writes # if: loses-writes
  while read -r _ _ name uid group; do
    since_settled+=" disturbed:$group deleted:$uid" # if: no-destroy undersized
    echo "$name" >>"$work/failed.list" # if: no-destroy
    names+=("$name")
  done <"$work/picked"
  kubectl delete pod "${names[@]}" --wait=false
}
