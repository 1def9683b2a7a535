# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Sizes that were right before the resource settled may be wrong after it. So later changes are judged apart.
mark_watches() {
  rows '{ latest[uid] = $0 } END { for (uid in latest) print latest[uid] }' "${watched[@]/%/.log}" >"$work/judged"
}
