# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Setting up and cleaning up.

# A manifest, fitted to this run.
manifest() { sed "$fitting" <"$1"; }

# create FILE: notes each object that it makes, so that those, and no others, are removed at the end.
create() {
  local failed=0 harmless='^Warning|AlreadyExists.*(customresourcedefinitions[a-z0-9.]*|namespaces) "'
  # Ctrl-C must wait, or an object could be made and not noted.
  (
    trap '' INT
    kubectl create -f "$1" -o jsonpath='{.kind} {.apiVersion} {.metadata.name} {.metadata.namespace}{"\n"}' \
      2>"$work/errors" | tee -a "$work/made" >"$work/created"
  ) || failed=1
  if ((failed)) && { grep -Evq "$harmless" "$work/errors" || ! grep -q AlreadyExists "$work/errors"; }; then
    give_up "$(cat "$work/errors")"
  fi
}

set_up() {
  local limit=$((SECONDS + deadline))
  # Every kubectl below reads this copy, which holds just the chosen context, set to the new namespace.
  kubectl config view --context "$context" --minify --flatten --raw >"$work/kubeconfig"
  export KUBECONFIG=$work/kubeconfig
  kubectl config use-context "$context" >/dev/null
  kubectl config set-context --current --namespace "$namespace" >/dev/null

  say "working in the namespace $namespace of the context $context"
  echo '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "'"$namespace"'"}}' >"$work/manifest"
  create "$work/manifest"
  [ -s "$work/made" ] || give_up "the namespace $namespace exists; name a new one"
  start_operator
  start_watches # if: watch
  # Pods are refused until the namespace has its account, and the resource until the operator's webhooks answer.
  until kubectl get serviceaccount default >/dev/null 2>"$work/errors" &&
    manifest "$here/manifests/resource.yaml" | kubectl create --dry-run=server -f - >/dev/null 2>"$work/errors"; do
    if ((SECONDS > limit)) || ! grep -Eq 'serviceaccounts "default"|failed calling webhook' "$work/errors"; then
      give_up "$(cat "$work/errors")"
    fi
    sleep 0.5
  done
  begun=1
}

remove_objects() {
  local kind version name home
  # The resource goes first, while the operator can still finalize it.
  if ((begun)) && manifest "$here/manifests/resource.yaml" >"$work/manifest"; then
    kubectl delete -f "$work/manifest" --ignore-not-found --timeout=30s ||
      kubectl patch -f "$work/manifest" --type merge -p '{"metadata":{"finalizers":null}}'
  fi
  sed -n '1!G; h; $p' "$work/made" | while read -r kind version name home; do
    if [ "$kind" = CustomResourceDefinition ] || [ "$home" = "$namespace" ]; then continue; fi
    case $version in */*) kind=$kind.${version#*/}.${version%/*} ;; esac
    kubectl ${home:+--namespace "$home"} delete "$kind" "$name" --ignore-not-found --timeout=180s || say "LEFT: $kind $name" >&2
  done
  # Deleting a CRD deletes its objects, and someone else may have made one meanwhile.
  sed -n 's/^CustomResourceDefinition [^ ]* //p' "$work/made" | while read -r name; do
    { home=$(kubectl get "$name" --all-namespaces -o name) && [ -z "$home" ] && kubectl delete crd "$name" --timeout=60s; } ||
      say "LEFT: the CRD $name, which may be in use" >&2
  done
}

finish() {
  set +eu
  trap '' INT TERM HUP PIPE
  [ -n "$status" ] || say "CANNOT TELL: the script was interrupted, or the last command failed"
  if [ -s "$work/made" ] && ((keep)); then
    say "kept, for you to delete:"$'\n'"$(cut -d ' ' -f 1,3 "$work/made")"
  elif [ -s "$work/made" ]; then
    say "cleaning up"
    remove_objects >/dev/null
  fi
  for job in $(jobs -p); do kill -9 "$job" && wait "$job"; done 2>/dev/null
  rm -rf "$work"
  exit "${status:-2}"
}

misuse() {
  printf '%s\n' "repro: $1" "repro: see $0 --help" >&2
  exit 2
}

require_variables() { # if: variables
  local name missing='' # if: variables
  for name in "$@"; do printenv "$name" >/dev/null || missing+=" $name"; done # if: variables
  [ -z "$missing" ] || misuse "the operator's program needs these variables, so export them:$missing" # if: variables
} # if: variables

read_options() {
  while (($#)); do
    case $1 in
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
      -h | --help) sed -n '2,/^$/s/^# \{0,1\}//p' "$0" && exit 2 ;;
      --keep) keep=1 && shift && continue ;;
      --operator-running) operator=running && shift && continue ;;
      --context) context=${2:-} ;;
      --namespace) namespace=${2:-} ;;
      --image) image=${2:-} ;; # if: image
      --workdir) workdir=${2:-} ;; # if: workdir
      --operator-program) operator=program program=${2:-} ;; # if: program
      --operator) operator=yours && manifests+=("${2:-}") ;;
      *) misuse "unknown option: $1" ;;
    esac
    [ -n "${2:-}" ] || misuse "$1 needs a value"
    [ "$1" != --operator ] || [ -f "$2" ] || misuse "there is no file $2"
    shift 2
  done
  [ -n "$context" ] || misuse "name the cluster with --context NAME; the current context is never used"
  case $namespace in *[!a-z0-9-]*) misuse "$namespace is no name for a namespace" ;; esac
  case $image in *[!A-Za-z0-9._:/@-]*) misuse "$image is no name for an image" ;; esac # if: image
  [ -d "$workdir" ] || misuse "there is no folder $workdir" # if: workdir
  if [ "$operator" = program ]; then # if: program
    program=$(type -P -- "$program") || misuse "--operator-program names no program" # if: program
    case $program in /*) ;; *) program=$PWD/$program ;; esac # if: program
    check_variables # if: variables
  fi # if: program
  [ -n "$operator" ] || misuse "no manifests of the operator are bundled; choose one of the --operator options"
  command -v kubectl >/dev/null || misuse "kubectl is not on the PATH"
}

main() {
  export LC_ALL=C
  context='' namespace=repro-$RANDOM$RANDOM keep=0 operator='' manifests=() work=''
  status='' doubt='' begun=0 settled=0 sizes='' wanted='' operator_was=''
  image='' # if: image
  operator_pid='' # if: program
  watchers='' # if: watch
  disowned='' # if: disown
  workdir=. # if: within workdir
  trap 'exit 2' EXIT
  set -euo pipefail
  here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
  operator=bundled # if: bundled
  operator=running # if: runs-already
  read_options "$@"
  settings
  fitting="s|$recorded_namespace|$namespace|g"
  fitting+="; s|: $recorded_image\$|: ${image:-$recorded_image}|" # if: image
  [ "$operator" != bundled ] || manifests=("${bundled[@]}") # if: bundled

  work=$(mktemp -d "${TMPDIR:-/tmp}/repro.XXXXXX")
  trap finish EXIT
  trap exit INT TERM HUP PIPE
  touch "$work/made" "$work/old" "$work/operator-pods"
  touch "$work/mounted.list" "$work/removed.list" # if: volumes
  set_up
  steps
  no_bug "every step was taken, and the resource has settled"
}

main "$@"
