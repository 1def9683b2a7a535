#!/bin/bash
# Succeeds if the server runs and has a vote. A new one gets its vote here, once it has caught up with the leader.
set -euo pipefail
zookeeperLive.sh
if [[ -e /data/joining ]]; then
  znode join "$(< /data/joining)"
  rm /data/joining
fi
