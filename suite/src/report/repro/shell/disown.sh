# shellcheck shell=bash disable=SC2016,SC2034,SC2154
disown_workload() {
  local kind name uid owner
  pick workload "$1"
  [ -n "$owner" ] || give_up "$kind $name has no owner to lose"
  events >"$work/events-before-disowning"
  disowned=$name
  kubectl patch "$kind" "$name" --type merge -p '{"metadata":{"ownerReferences":null}}'
}

# An operator may leave that workload alone, if it says so in a warning or a condition. The bug is the silence.
accept_explanation() {
  [ -n "$disowned" ] || return 0
  local said words='(^|[^a-z])(own(s|ed|er[a-z]*)|(un|not)owned|adopt[a-z]*|(controlled|managed) by)([^a-z]|$)'
  new_events "$work/events-before-disowning" | sed -n 's/^[^ ]* Warning //p' >"$work/said"
  kubectl get "${resource[@]}" -o jsonpath='{range .status.conditions[*]}{.reason}: {.message}{"\n"}{end}' >>"$work/said"
  if said=$(grep -F -- "$disowned" "$work/said" | grep -Ei -- "$words"); then
    no_bug "the operator says why it leaves $disowned alone: $said"
  fi
}
