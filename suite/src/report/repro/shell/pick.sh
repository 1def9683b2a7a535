# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# pick pod|workload GROUP: sets $kind, $name, $uid and $owner to the group's first.
pick() {
  look
  rows 'group == chosen && !terminating && (what == "pod" ? pod : workload && replicas > 0) {
    print length(name), name, kind, uid, owner
  }' what="$1" chosen="$2" now | sort -k1,1n -k2,2 >"$work/picked"
  read -r _ name kind uid owner <"$work/picked" || give_up "group $2 has no $1"
}
