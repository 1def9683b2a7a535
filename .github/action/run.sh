#!/usr/bin/env bash
# Turns the action's inputs into arguments. They arrive in variables, so no shell ever reads them as code.
set -euo pipefail
arguments=("$INPUT_COMMAND")

# add PREFIX TEXT: one argument for each line of TEXT that is not empty.
add() {
  local line
  while IFS= read -r line; do
    if [ -n "$line" ]; then arguments+=("$1$line"); fi
  done <<<"$2"
}

add --report-dir= "$INPUT_REPORT_DIR"
add --shard= "$INPUT_SHARD"
if [ "$INPUT_COMMAND" != merge ]; then
  add --profile= "$INPUT_PROFILE"
  add --set= "$INPUT_SET"
  add --cluster= "$INPUT_CLUSTER"
fi
add "" "$INPUT_ARGS"
exec shakedown "${arguments[@]}"
