# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# delete_first pod|workload GROUP
delete_first() {
  local kind name uid owner
  pick "$1" "$2"
  forgive_last_writes # if: loses-writes
  since_settled+=" disturbed:$2 deleted:$uid" # if: no-destroy undersized
  echo "$name" >>"$work/failed.list" # if: no-destroy
  kubectl delete "$kind" "$name" --wait=false
}
