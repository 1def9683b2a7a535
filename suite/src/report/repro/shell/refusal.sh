# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# may_refuse PATTERN EXPRESSION: how the operator would say that it will not make the next change.
may_refuse() {
  refusal_event=$1 refusal_status=$2
  events >"$work/events-before-edit"
}

accept_refusal() {
  local said
  if [ -n "$refusal_event" ]; then
    new_events "$work/events-before-edit" | cut -d ' ' -f 3- >"$work/said"
    if said=$(grep -E -- "$refusal_event" "$work/said"); then no_bug "the operator refused the change: $said"; fi
    said=$(kubectl get events --field-selector "involvedObject.name=${resource[1]}" --request-timeout=60s \
      -o jsonpath='{range .items[*]}{.count}{"\n"}{end}' | awk '{ sum += $1 ? $1 : 1 } END { print sum + 0 }')
    ((said < 25)) || give_up "nothing moves, and after 25 events client-go may have dropped the one that refuses the change"
  fi
  [ -z "$refusal_status" ] ||
    give_up "nothing moves, and kubectl cannot tell if that is a refusal ($refusal_status). $instead"
}
