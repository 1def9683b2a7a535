#!/bin/bash
# Starts a server. As in the operator's own image, only one whose volume is new asks to join the ensemble.
set -euo pipefail
# shellcheck source=/dev/null
source /conf/env.sh
id=$((${HOSTNAME##*-} + 1))

if [[ ! -e /data/myid ]]; then
  # The metrics provider is a jar of its own, which Debian leaves out.
  grep -v '^metricsProvider' /conf/zoo.cfg > /data/zoo.cfg
  me="server.$id=$HOSTNAME.$DOMAIN:$QUORUM_PORT:$LEADER_PORT:participant;$CLIENT_PORT"
  echo "$me" > /data/zoo.cfg.dynamic
  # The first server founds the ensemble, unless there is one already.
  if ((id > 1)) || getent hosts "$DOMAIN"; then
    znode --server "$CLIENT_HOST" get /zookeeper/config | grep -v -e ^version -e "^server.$id=" >> /data/zoo.cfg.dynamic
    echo "$me" > /data/joining
  fi
  echo "$id" > /data/myid
fi

# A pod's name resolves only once it is ready, so the server must not remember that it was missing.
exec java -Xmx64m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
  -Dsun.net.inetaddr.ttl=0 -Dsun.net.inetaddr.negative.ttl=0 \
  -Dzookeeper.admin.enableServer=false -Dzookeeper.jmx.log4j.disable=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  org.apache.zookeeper.server.quorum.QuorumPeerMain /data/zoo.cfg
