# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# http SECONDS PORT METHOD PATH BODY HEADER...: asks $pod through a port-forward, and prints the body of a 2xx answer.
http() {
  local limit=$((SECONDS + $1)) forward port=''
  : >"$work/forward"
  : >"$work/response"
  kubectl port-forward --address 127.0.0.1 "pod/$pod" ":$2" >>"$work/forward" </dev/null &
  forward=$!
  while [ -z "$port" ] && ((SECONDS <= limit)) && kill -0 "$forward" 2>/dev/null; do
    sleep 0.05
    port=$(sed -n 's/^Forwarding from 127.0.0.1:\([0-9]*\) .*/\1/p' "$work/forward")
  done
  [ -n "$port" ] && {
    printf '%s\r\n' "$3 $4 HTTP/1.0" "${@:6}" "Content-Length: ${#5}" '' >&3 && printf '%s' "$5" >&3 &&
      within "$1" sh -c 'exec cat <&3' >"$work/response"
  } 3<>"/dev/tcp/127.0.0.1/$port"
  local answered=$?
  kill "$forward" 2>/dev/null
  wait "$forward" 2>/dev/null
  awk 'NR == 1 { good = $2 ~ /^2/; if (!good) print } body { print } /^\r?$/ { body = 1 } END { exit !good }' \
    "$work/response" && return "$answered"
}
