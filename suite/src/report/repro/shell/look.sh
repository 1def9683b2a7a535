# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- Looking at the cluster. Each object becomes one row, which awk reads.

row='{.kind}|{.metadata.name}|{.metadata.uid}|{.metadata.resourceVersion}|{.metadata.deletionTimestamp}'
row+='|{.metadata.ownerReferences[*].kind}|{.metadata.ownerReferences[*].uid}|{.metadata.finalizers}'
row+='|{.metadata.labels}|{.spec.template.metadata.labels}'
row+='|{.spec.replicas}|{.metadata.generation}|{.status.observedGeneration}'
row+='|{.status.conditions[?(@.type=="Ready")].status}|{.status.conditions[?(@.type=="ContainersReady")].status}'
row+='|{.status..startedAt}|{.status..waiting.reason}|{.status.phase}|{.status.podIP}|{.spec.containers[0].name}'
row+='|{.spec.volumes[*].persistentVolumeClaim.claimName}|end{"\n"}'

columns='
  function selects(selector, labels,    terms, i, negated) {
    gsub(/"/, "", labels); gsub(/[{}]/, ",", labels); gsub(/:/, "=", labels); gsub(/[.]/, "[.]", selector)
    for (i = split(selector, terms, ","); i > 0; i--) {
      negated = sub(/!/, "", terms[i])
      if ((labels ~ ("," terms[i] (terms[i] ~ /=/ ? "," : "="))) == negated) return 0
    }
    return 1
  }
  BEGIN {
    FS = "|"; words = split(groups, word, " ")
    # Of each group: the size that is wanted now, and the least and the most since the resource settled.
    n = split(sizes, list, "[ =]")
    for (i = 1; i < n; i += 2) {
      g = list[i]; want[g] = list[i + 1] + 0
      if (!(g in least) || want[g] < least[g]) least[g] = want[g]
      if (want[g] > most[g] + 0) most[g] = want[g]
    }
  }
  { file = FILENAME; sub(/.*\//, "", file) }
  /[|]end$/ {
    gone = $1 == "DELETED"; kind = $2; name = $3; uid = $4; version = $5 + 0; terminating = $6 != ""
    owner_kind = $7; owner = $8; sub(/ .*/, "", owner_kind); sub(/ .*/, "", owner); finalizers = $9
    replicas = $12 + 0; observed = $14 + 0 >= $13 + 0; ready = $15 == "True" && !terminating; working = $16 == "True"
    started = $17 != ""; waiting = $18; finished = $19 ~ /Succeeded|Failed/; ip = $20; container = $21; claims = $22
    pod = kind == "Pod"; claim = kind == "PersistentVolumeClaim"; workload = !pod && !claim; group = ""
    if (!claim && owner_kind != "Job" && owner_kind != "Deployment" && (!finished || terminating))
      for (i = words - 1; i > 0; i -= 2) if (selects(word[i + 1], pod ? $10 : $11)) group = word[i]
    ordinal = name; sub(/.*-/, "", ordinal); ordinal = owner_kind == "StatefulSet" ? ordinal + 0 : -1
  }
  !/[|]end$/ && file !~ /[.]list$/ { next }
'

# rows PROGRAM [NAME=VALUE | FILE]...: runs awk, with the names above, over files of the scratch folder.
rows() { (cd "$work" && awk -v groups="${groups[*]}" -v sizes="$sizes" "$columns$1" "${@:2}"); }

look() {
  cp "$work/pods.log" "$work/pods.before" # if: volumes
  # Pods are listed first, so a claim that is listed has outlived what the pods show.
  kubectl get pods,statefulsets,deployments,replicasets,persistentvolumeclaims --request-timeout=60s \
    -o jsonpath="{range .items[*]}LISTED|$row{end}" >"$work/now"
  check_operator # if: operator-alive
  judge
  check_volumes # if: volumes
}

# want GROUP=SIZE...: the number of pods that each group should have from now on.
want() {
  wanted=$*
  sizes="${sizes:+$sizes }$wanted"
}
