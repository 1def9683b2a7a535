#!/bin/bash
# Succeeds if the server runs, with or without a quorum.
set -euo pipefail
# shellcheck source=/dev/null
source /conf/env.sh
exec 3<> "/dev/tcp/127.0.0.1/$CLIENT_PORT"
printf ruok >&3
read -r -N 4 answer <&3
[[ $answer == imok ]]
