# shellcheck shell=bash disable=SC2034,SC2154
# ---- The rest does not depend on the case.
say() { printf 'repro: %s\n' "$*"; }
end() { status=$1 && say "$2" && exit; }
get() { kubectl get --request-timeout=60s "$@" || kill $$; } # A failed request ends the script, and is never the bug.
field() { get "$1" --ignore-not-found -o jsonpath="$2"; }
manifest() { sed "s|$recorded_namespace|$namespace|g; s|: $recorded_image\$|: ${image:-$recorded_image}|" "$@"; }
# pods GROUP...: for each pod its name, its UID with its images, whether it is ready, and any time of deletion.
row='{.metadata.name} {.metadata.uid}{range .spec.containers[*]}{.image}{end} '
row+='ready={.status.conditions[?(@.type=="Ready")].status} {.metadata.deletionTimestamp}{"\n"}'
pods() { for i; do get pods -l "!job-name,${groups[i]}" -o jsonpath="{range .items[*]}$row{end}"; done; }
serving() { awk -v old="$old " '$3 == "ready=True" && !$4 && !index(old, " " $2 " ") { print $1 }'; }
outdate() { old+=" $(pods "$@" | cut -d ' ' -f 2 | xargs)"; } # These pods must be replaced. #if outdate
has() { all=$(pods "$1") && (($(grep -c . <<<"$all") == want[$1] && $(serving <<<"$all" | grep -c .) == want[$1])); }
has_pods() { for group in "${!groups[@]}"; do has "$group" || return; done; }
answer() { text=$(tr -d '\r') && grep -qE -- "$1" <<<"$text" && printf '%s\n' "$text"; } #if answer
# await TEST: waits until it has held for $hold seconds, and while $looking is set, until the symptom is absent too.
await() {
  local limit=$((SECONDS + deadline)) wrong=$SECONDS moved=$SECONDS before='' now reported holds seen=1
  while "$@" && holds=1 || holds=0; do
    [ -z "$looking" ] || { symptom && seen=0 || seen=$?; }
    [ "$looking$seen" != always0 ] || end 1 "BUG SEEN: $bug"
    [ -z "$pid" ] || kill -0 "$pid" || end 2 "CANNOT TELL: the operator ended: $(tail "$work/log")" #if program
    if ((holds && seen == 1)); then moved=$SECONDS && ((SECONDS - wrong < hold)) || return 0; else
      wrong=$SECONDS now=$(pods "${!groups[@]}") reported=$(field "$resource" '{.status}')
      [ "$now$reported" = "$before" ] || moved=$SECONDS before=$now$reported
      if [ "$looking$seen" = last0 ] && ((SECONDS > limit || SECONDS - moved > patience)); then
        grep -Eq "$at_work" <<<"$now" || end 1 "BUG SEEN: $bug"
      fi
      ((SECONDS <= limit)) || end 2 "CANNOT TELL: this step did not end. The pods are:"$'\n'"$now"
    fi
    ((SECONDS < ${due:=0})) || { due=$((SECONDS + nudge_every)) && nudge >/dev/null 2>&1; } || true #if nudge
    sleep 0.5
  done
}
# install FILE: creates its objects, notes them for the end, and waits until they work.
install() {
  (trap '' INT && manifest "$1" | kubectl create -f - -o jsonpath='{.kind} {.apiVersion} {.metadata.name} {.metadata.namespace}{"\n"}' |
    sed -E 's|^([^ ]*) (([^/ ]*)/)?([^ ]*) |\1.\4.\3/|' | tee -a "$work/made") >"$work/new" 2>"$work/errors" ||
    ! grep -Ev '^Warning|AlreadyExists.*(customresourcedefinitions|namespaces)' "$work/errors" || end 2 "cannot install $1"
  while read -r object home; do case $object in
    CustomResourceDefinition.*) kubectl wait --for condition=Established "$object" ;;
    Job.*) kubectl -n "$home" wait --for condition=Complete "$object" --timeout="${deadline}s" ;;
    Deployment.* | StatefulSet.* | DaemonSet.*) kubectl -n "$home" rollout status "$object" --timeout="${deadline}s" ;;
    esac; done <"$work/new"
}
finish() {
  set +eu && trap '' INT TERM HUP PIPE
  [ -n "$status" ] || say 'CANNOT TELL: it was interrupted, or the last command failed'
  [ -z "$node" ] || kubectl uncordon "$node" #if evict
  if ((keep)); then say 'kept:' && cat "$work/made"; elif [ -s "$work/made" ]; then
    ! grep -q "^Namespace.*/$namespace " "$work/made" || kubectl delete "$resource" --ignore-not-found --timeout=30s ||
      kubectl patch "$resource" --type merge -p '{"metadata":{"finalizers":null}}'
    grep -v " $namespace\$" "$work/made" | sed -n '1!G; h; $p' | while read -r object home; do # The last goes first.
      case $object in CustomResource*) [ -z "$(kubectl get "${object#*/}" -A -o name 2>&1)" ] || continue ;; esac
      kubectl ${home:+-n "$home"} delete "$object" --ignore-not-found --timeout=180s
    done
  fi
  for job in $(jobs -p); do kill -9 "$job" && wait "$job"; done 2>/dev/null
  rm -rf "$work" && exit "${status:-2}"
}
context='' namespace=repro-$RANDOM$RANDOM keep=0 image='' yours=() program='' bundled=1 workdir=. status='' pid='' old='' looking=''
set -euo pipefail && LC_COLLATE=C && here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) && work=$(mktemp -d) && : >"$work/made"
trap finish EXIT && trap exit INT TERM HUP PIPE
while (($#)); do case $1 in
  --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  --keep) keep=1 && shift ;;
  --operator-running) bundled=0 && shift ;;
  --operator) yours+=("${2:?$1 needs a value}") bundled=0 && shift 2 ;;
  --operator-program) program=$(type -P -- "${2:?$1 needs a value}") || end 2 "$2 is no program"; bundled=0 && shift 2 ;; #if program
  --context | --namespace | --image | --workdir) printf -v "${1#--}" %s "${2:?$1 needs a value}" && shift 2 ;;
  *) sed -n '2,/^$/s/^# \{0,1\}//p' "$0" && end 2 "$1 takes no step; the options are above" ;;
  esac; done
[[ $context && $namespace$image != *[!A-Za-z0-9._:/@-]* ]] || end 2 'give --context NAME, and plain names for the rest'
((!bundled)) || end 2 'the operator is not among the manifests; choose one of the --operator options' #if unbundled
[[ $program != [!/]* ]] || program=$PWD/$program #if program
kubectl config view --context "$context" --minify --flatten --raw >"$work/kubeconfig"; export KUBECONFIG=$work/kubeconfig
kubectl config use-context "$context"; kubectl config set-context --current --namespace "$namespace"; settings
[ -z "$(field "namespace/$namespace" '{.kind}')" ] || end 2 "the namespace $namespace exists; name a new one"
grep -qs '^kind: CustomResourceDefinition' /dev/null ${yours[@]+"${yours[@]}"} || install "$here/manifests/crds.yaml" #if crds
install <(kubectl create namespace "$namespace" --dry-run=client -o yaml)
for file in "$here"/manifests/setup*.yaml; do install "$file"; done #if setup
: >"$work/operator" && if ((bundled)); then yours=("$here"/manifests/operator*.yaml); fi
for file in ${yours[@]+"${yours[@]}"}; do install "$file"; cat "$work/new" >>"$work/operator"; done
[ -z "$program" ] || start_program #if program
is_taken() { kubectl get serviceaccount default && manifest "$here/manifests/resource.yaml" | kubectl create --dry-run=server -f -; }
hold=0 await is_taken
steps
end 0 'BUG NOT SEEN: every step was taken, and the resource has settled'
