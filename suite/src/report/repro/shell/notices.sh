# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The events about the resource, as "VERSION TYPE REASON: MESSAGE".
events() {
  kubectl get events --field-selector "involvedObject.name=${resource[1]}" --request-timeout=60s \
    -o jsonpath='{range .items[*]}{.metadata.resourceVersion} {.type} {.reason}: {.message}{"\n"}{end}'
}

# new_events FILE: those that are not in the file.
new_events() { events | awk 'FILENAME != "-" && FILENAME == ARGV[1] { old[$0] = 1; next } !($0 in old)' "$1" -; }
