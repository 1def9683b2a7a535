# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# found ROLE NUMBER PATTERN: prints "ROLE|ID" for each match in the answer. The ID is the text in the pattern's
# parentheses of that number, or with 0 the pod that was asked.
found() {
  local line rest pattern="$3(.*)"
  while IFS= read -r line || [ -n "$line" ]; do
    while [[ $line =~ $pattern ]]; do
      if (($2)); then printf '%s\n' "$1|${BASH_REMATCH[$2]:-$pod}"; else echo "$1|$pod"; fi
      rest=${BASH_REMATCH[${#BASH_REMATCH[@]} - 1]}
      if [ "${pattern:0:1}" = ^ ] || [ "$rest" = "$line" ]; then break; fi
      line=$rest
    done
  done <"$work/answer"
}

# Prints how the application's own list of members differs from the pods.
compare_members() {
  local pod pod_uid pod_ip container why
  candidates "${members_on[@]}" | sed -n "$members_asked" >"$work/asked"
  : >"$work/members.list"
  while read -r pod pod_uid pod_ip container; do
    ask members_probe || { printf '%s\n' "probe: $why" && return; }
    members_in_answer >>"$work/members.list"
  done <"$work/asked"
  [ -s "$work/members.list" ] || { echo "probe: no pod names any member" && return; }
  rows '
    function starts(id, start, marks) { return start != "" && index(id, start) == 1 && substr(id ":", length(start) + 1, 1) ~ marks }
    file == "members.list" { member[$0] = substr($0, length($1) + 2); role[$0] = $1; if ($1 == "any") roles = ""; next }
    pod && group != "" {
      for (m in member) if (member[m] == uid || starts(member[m], name, "[.:]") || starts(member[m], ip, ":")) {
        joined[name] = real[m] = 1; if (!counted[name, role[m]]++) have[role[m]]++
      }
      if (!(name in joined)) { print "membership: the ready pod " name " never joined"; roles = "" }
    }
    END {
      for (m in member) if (!(m in real)) { print "membership: the application lists " member[m] ", which has no pod"; roles = "" }
      # Roles are counted, not matched pod by pod: after a failover two pods have rightly swapped theirs.
      for (i = split(roles, list, "[ =]"); i > 0; i -= 2) needed[list[i]] += want[list[i - 1]]
      for (r in needed) if (have[r] + 0 != needed[r]) print "membership: the application has " (have[r] + 0) " " r "s, not " needed[r]
    }' roles="$roles" members.list now | sort
}
