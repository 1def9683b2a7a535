#!/bin/bash
# Leaves the ensemble, if the size that the operator has stored in it no longer includes this server.
set -uo pipefail
# shellcheck source=/dev/null
source /conf/env.sh
id=$(< /data/myid)
# A change of members drops connections. The pod's grace period ends the attempts.
until size=$(znode get "/zookeeper-operator/$CLUSTER_NAME" || znode --server "$CLIENT_HOST" get "/zookeeper-operator/$CLUSTER_NAME"); do
  getent hosts "$DOMAIN" || exit 0
  sleep 1
done
((id > ${size#*=})) || exit 0
until znode --server "$CLIENT_HOST" leave "$id"; do sleep 1; done
