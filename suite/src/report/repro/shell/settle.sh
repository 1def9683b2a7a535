# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Waiting. It ends when the wanted state has stood for $hold seconds, or nothing has moved for $patience.

# Prints what is not as wanted, as "converges: ...", and who must act if not the operator, as "turn: ...".
compare_pods() {
  rows '
    file == "old" { old[uid] = 1; next } # if: rollout
    claim { usable[name] = !terminating; if (terminating && finalizers !~ /,/) releasing[name] = 1 }
    workload { exists[uid] = !terminating; parent[uid] = owner_kind == "Deployment" ? owner : uid }
    workload && group != "" { set[uid] = kind " " name; asks[uid] = replicas; if (!observed) print "turn: cluster" }
    pod { for (i = split(claims, list, " "); i > 0; i--) used[list[i]] = 1 }
    pod && owner_kind == "Job" && !finished { print "turn: application" }
    pod && group != "" {
      count[group]++; p = ++pods; named[p] = name; id[p] = uid; from[p] = owner; mounts[p] = claims; up[p] = ready
      managed[p] = owner_kind ~ /^(StatefulSet|ReplicaSet)$/; ran[p] = started; why[p] = waiting
      if (terminating) fault[p] = "is still terminating"
      if (terminating && finalizers == "") print "turn: cluster"
      if (!terminating && !working) starting[p] = 1
    }
    END {
      for (g in want) if (count[g] + 0 != want[g])
        print "converges: group " g " has " (count[g] + 0) " pods, " (count[g] > want[g] ? "more" : "fewer") " than " want[g]
      for (p = 1; p <= pods; p++) {
        home = parent[from[p]]; has[home]++; serving[home] += up[p]; stranded = 0
        for (i = split(mounts[p], list, " "); i > 0; i--) if (!usable[list[i]]) stranded = 1
        if (managed[p] && !exists[from[p]]) { fault[p] = "is left over from a deleted workload"; print "turn: cluster" }
        if (id[p] in old || home in old) fault[p] = "is still on the old template" # if: rollout
        if (stranded) fault[p] = "is on a claim that is being deleted or is missing"
        if (!up[p] && !(p in fault)) fault[p] = "is not ready"
        if (p in fault) print "converges: pod " named[p] " " fault[p] (why[p] == "" ? "" : " (" why[p] ")")
        if (!starting[p] || (stranded && !ran[p]) || why[p] ~ /ConfigError|InvalidImageName/) continue
        print "turn: " (why[p] ~ /BackOff|NeverPull/ && why[p] ~ /Image/ ? "image" : ran[p] && why[p] !~ /Image/ ? "application" : "cluster")
      }
      for (w in set) if (has[w] + 0 != asks[w]) {
        print "converges: " set[w] " asks for " asks[w] " pods, and has " (has[w] + 0)
        if (serving[w] + 0 == has[w] + 0) print "turn: cluster"
      }
      for (c in releasing) if (!(c in used)) print "turn: cluster"
    }' old now | sort -u
}

lacks() { grep -Eq "$1" "$work/lacks"; }

# A checksum of the pods, workloads and claims, without what changes when a container merely restarts.
shape() { rows 'group != "" || claim || owner_kind == "Job" { print name, terminating, replicas, ready, started, $19 }' now | cksum; }

begin_wait() { began=$SECONDS moved=$SECONDS turn=$SECONDS seen='' still_looks=0; }

# Returns if it is fair to wait on. A state that this wait has seen before is no progress: a crash loop repeats.
wait_on() {
  local state missing symptom
  state=$(kubectl get "${resource[@]}" --ignore-not-found --request-timeout=60s \
    -o jsonpath='{.status.phase} {.status.conditions..status} {.status.conditions..reason}')
  state+=$(progress) # if: progress
  state=$({ shape && echo "$state" && sed '/^probe:/d' "$work/lacks"; } | cksum)
  case $seen in
    *"<$state>"*) still_looks=$((still_looks + 1)) ;;
    *) seen+="<$state>" moved=$SECONDS still_looks=0 ;;
  esac
  if lacks '^turn: '; then turn=$SECONDS; fi
  missing=$(sed '/^turn: /d' "$work/lacks")
  local late=$((SECONDS - began > deadline)) stalled=$((SECONDS - moved > patience && still_looks >= 3))
  if ((SECONDS - moved > patience / 2)); then delete_stuck_pods; fi # if: stuck
  if ((stalled)) && lacks '^turn: image'; then give_up "an image cannot be pulled:"$'\n'"$missing"; fi
  # Before the deadline, only an operator that has shown that it works can be called stuck.
  ((late || (settled && stalled && SECONDS - turn > patience))) || return 0
  check_operator
  ((settled)) || give_up "the untouched resource did not settle in $deadline s:"$'\n'"$missing"
  ((stalled)) || give_up "things were still moving after $deadline s:"$'\n'"$missing"
  if lacks '^turn: cluster'; then give_up "Kubernetes has not done its part in $deadline s:"$'\n'"$missing"; fi
  if lacks '^probe: '; then give_up "a probe gives no answer:"$'\n'"$missing"; fi
  accept_refusal # if: refusal
  accept_explanation # if: disown
  for symptom in $symptoms; do
    if lacks "^$symptom: "; then bug "nothing has moved for $((SECONDS - moved)) s:"$'\n'"$missing"; fi
  done
  give_up "it is stuck, but not in the way that was reported:"$'\n'"$missing"
}

settle() {
  local held='' since=0 now began moved turn seen still_looks
  local nudged=$SECONDS # if: nudge
  begin_wait
  while :; do
    if ((nudge_every && SECONDS - nudged >= nudge_every)); then nudge "nudge-$SECONDS"; nudged=$SECONDS; fi # if: nudge
    look
    compare_pods >"$work/lacks"
    if ! lacks '^converges: '; then # if: members data volumes
      compare_members # if: members
      compare_keys # if: data
      compare_claims # if: volumes
    fi >>"$work/lacks" # if: members data volumes
    if lacks '^(converges|membership|data|volumes|probe): '; then
      held=''
      wait_on
    else
      now=$(shape)
      [ "$now" = "$held" ] || held=$now since=$SECONDS
      ((SECONDS - since <= hold)) || break
      ((SECONDS - began <= deadline + hold)) || give_up "the pods did not stand still for $hold s"
    fi
    sleep 0.5
  done
  catch_up # if: watch
  look # if: volumes
  judge
  ((settled)) || operator_was=$(operator_state)
  settled=1 sizes=$wanted
  cp "$work/now" "$work/settled" # if: no-destroy
  since_settled='' # if: no-runaway no-destroy undersized volumes
  mark_watches # if: no-runaway undersized
  : >"$work/mounted.list" # if: volumes
  : >"$work/failed.list" # if: no-destroy
  note_mounts # if: volumes
  refusal_event='' refusal_status='' # if: refusal
}
