# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Notes the pods that the next change must replace. In a `recreate` rollout their workloads are replaced too.
expect_rollout() {
  look
  rows 'index(rolling, " " group " ") && (pod || rollout == "recreate")' rolling=" $* " rollout="$rollout" now >"$work/old"
}
