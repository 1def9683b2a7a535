# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The operator.

start_operator() {
  local file
  # Your own manifests may bring newer CRDs.
  if [ "$operator" = yours ] && grep -q '^kind: CustomResourceDefinition' "${manifests[@]}"; then
    for file in "${manifests[@]}"; do install "$file"; done
    operator=installed
  fi
  install "$here/manifests/crds.yaml" # if: crds
  for file in "${setup[@]}"; do install "$file"; done # if: setup
  if [ "$operator" = yours ] || [ "$operator" = bundled ]; then
    for file in "${manifests[@]}"; do install "$file"; done
  fi
  if [ "$operator" = program ]; then # if: program
    (cd "$workdir" && run_operator) >"$work/operator.log" 2>&1 </dev/null & # if: program
    operator_pid=$! # if: program
  fi # if: program
  [ "$operator" = running ] || return 0
  say "your operator must watch the namespace $namespace"
  echo "$installed_pods" >>"$work/operator-pods" # if: installed
  [ -s "$work/operator-pods" ] || give_up "to see the operator stop, this script must start it" # if: operator-alive
}

# install FILE: creates its objects, and waits until they work. A CRD or a namespace that exists is left as it is.
install() {
  local kind version name home selector
  manifest "$1" >"$work/manifest"
  create "$work/manifest"
  while read -r kind version name home; do
    case $kind in
      CustomResourceDefinition) kubectl wait --for condition=Established "crd/$name" --timeout=60s >/dev/null ;;
      Job) kubectl -n "$home" wait --for condition=Complete "job/$name" --timeout="${deadline}s" >/dev/null ;;
      Deployment | StatefulSet | DaemonSet)
        say "waiting for $kind $name"
        kubectl -n "$home" rollout status "$kind/$name" --timeout="${deadline}s" >/dev/null ||
          give_up "$kind $name did not start; does the cluster have its image?"$'\n'"$(kubectl -n "$home" get pods)"
        selector=$(kubectl -n "$home" get "$kind/$name" \
          -o go-template='{{range $key, $value := .spec.selector.matchLabels}},{{$key}}={{$value}}{{end}}')
        case $1 in "$here"/manifests/setup*) continue ;; esac # if: setup
        [ -z "$selector" ] || echo "$home ${selector#,}" >>"$work/operator-pods"
        ;;
    esac
  done <"$work/created"
}

# The operator's pods, and how often each has restarted.
operator_state() {
  local home selector
  while read -r home selector; do
    kubectl -n "$home" get pods -l "$selector" --request-timeout=60s \
      -o jsonpath='{range .items[*]}{.metadata.name} {.metadata.uid}: {.status.containerStatuses[*].restartCount} {.status.containerStatuses[*].state.terminated.reason}{"\n"}{end}' || return
  done <"$work/operator-pods"
}

check_operator() {
  local state how=''
  if [ -n "$operator_pid" ] && ! kill -0 "$operator_pid" 2>/dev/null; then # if: program
    how=$(grep -aE -A 1 '^(panic: |fatal error: |Exception in thread |thread .* panicked at )' "$work/operator.log" | tail -n 4 || true) # if: program
    how+=${how:+$'\n[the log ends:]\n'}$(tail -n 10 "$work/operator.log"; echo "(it exited)") # if: program
  fi # if: program
  if ((settled)) && [ -s "$work/operator-pods" ]; then
    state=$(operator_state)
    [ "$(cut -d : -f 1 <<<"$state")" = "$(cut -d : -f 1 <<<"$operator_was")" ] || give_up "the operator's pod was replaced"
    [ "$state" = "$operator_was" ] || how="pod and restarts: $state"
  fi
  [ -z "$how" ] || bug "the operator stopped:"$'\n'"$how" # if: operator-alive
  [ -z "$how" ] || give_up "the operator stopped:"$'\n'"$how" # unless: operator-alive
}
