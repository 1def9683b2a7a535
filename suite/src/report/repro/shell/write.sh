# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# write_keys KEY...: the pods take turns. Only what the application acknowledges counts as written.
write_keys() {
  local key pod pod_uid pod_ip container why='' pods turn=0 written=0
  look
  candidates "${write_on[@]}" >"$work/writers"
  pods=$(wc -l <"$work/writers")
  ((pods)) || give_up "there is no ready pod to write to"
  for key; do
    sed -n "$((turn++ % pods + 1))p" "$work/writers" >"$work/writer"
    read -r pod pod_uid pod_ip container <"$work/writer"
    ask write_probe || continue
    written=$((written + 1))
    echo "$key $SECONDS" >>"$work/keys" # if: data
  done
  ((written)) || give_up "nothing was written: $why"
  say "$written of $# writes were acknowledged"
  read_back # if: data
}
