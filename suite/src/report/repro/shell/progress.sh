# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# A checksum of the text in the members' answers that changes only while the application is at work.
progress() {
  local pod pod_uid pod_ip container why
  candidates "${members_on[@]}" | sed -n "$members_asked" >"$work/asked"
  while read -r pod pod_uid pod_ip container; do
    if ask members_probe; then progress_in_answer || true; fi
  done <"$work/asked" | sort | cksum
}
