# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# This operator leaves it to the user to delete a pod that never turned ready on an earlier template.
delete_stuck_pods() {
  rows 'file == "old" { old[uid] = 1; next } pod && uid in old && !ready && !terminating { print name }' old now |
    while read -r name; do kubectl delete pod "$name" --wait=false --ignore-not-found; done
}
