<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite id="0" name="shakedown.reference" package="testsuite/shakedown.reference" tests="1" errors="0" failures="1" hostname="localhost" timestamp="2026-12-31T10:26:56.042899784Z" time="6.410" skipped="0"><properties><property name="shakedown.version" value="0.1.0"/><property name="operator.name" value="reference"/><property name="operator.version" value="0.1.0 with the defect late-volume-cleanup"/><property name="kubernetes.version" value="v1.34.3"/><property name="cluster.kind" value="local"/><property name="cluster.pods" value="real processes (valkey-server)"/></properties><testcase name="scale-down-up" time="6.410" classname="shakedown.reference"><failure type="volumes" message="the re-created pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, a PVC that must not be reused after a scale-down"><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the re-created pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, a PVC that must not be reused after a scale-down
  group     wanted       ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></failure><system-out><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the re-created pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, a PVC that must not be reused after a scale-down
  group     wanted       ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></system-out><system-err><![CDATA[2026-12-31T10:26:49.384988Z  INFO starting version=0.1.0 namespace=scale-down-up-nngrhj
2026-12-31T10:26:49.872477Z  INFO cluster{scale-down-up-nngrhj/demo}: create the password Secret
2026-12-31T10:26:49.879883Z  INFO cluster{scale-down-up-nngrhj/demo}: create StatefulSet demo-rep0 of size 3
2026-12-31T10:26:49.880940Z  INFO cluster{scale-down-up-nngrhj/demo}: create StatefulSet demo-rep1 of size 1
2026-12-31T10:26:49.881473Z  INFO cluster{scale-down-up-nngrhj/demo}: create StatefulSet demo-rep2 of size 1
2026-12-31T10:26:49.881954Z  INFO cluster{scale-down-up-nngrhj/demo}: create StatefulSet demo-follower of size 0
2026-12-31T10:26:49.932884Z  INFO cluster{scale-down-up-nngrhj/demo}: create the Service
2026-12-31T10:26:49.940328Z  INFO cluster{scale-down-up-nngrhj/demo}: create the clients' ConfigMap
2026-12-31T10:26:49.941820Z  INFO cluster{scale-down-up-nngrhj/demo}: keep 4 members from being evicted
2026-12-31T10:26:50.186246Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 1: Ready=False with 0 leaders and 0 followers: pods are being created
2026-12-31T10:26:51.219947Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 1: Ready=False with 0 leaders and 0 followers: demo-rep0-0 is not ready
2026-12-31T10:26:51.632827Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep1-0 may hold keys
2026-12-31T10:26:51.738650Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep1-0 take the writes of demo-rep1-0
2026-12-31T10:26:51.953429Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep0-0 may hold keys
2026-12-31T10:26:52.028060Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep0-0 take the writes of demo-rep0-0
2026-12-31T10:26:52.308554Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep0-2 may hold keys
2026-12-31T10:26:52.312053Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep2-0 may hold keys
2026-12-31T10:26:52.466896Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep0-2 take the writes of demo-rep0-2
2026-12-31T10:26:52.476763Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep2-0 take the writes of demo-rep2-0
2026-12-31T10:26:52.514550Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 1: Ready=False with 3 leaders and 0 followers: demo-rep0-1 is not ready
2026-12-31T10:26:52.652331Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep0-1 may hold keys
2026-12-31T10:26:52.667271Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep0-1 take the writes of demo-rep0-1
2026-12-31T10:26:52.724715Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 1: Ready=True with 5 leaders and 0 followers: all members are ready
2026-12-31T10:26:53.589892Z  INFO cluster{scale-down-up-nngrhj/demo}: fence demo-rep0-1 against writes
2026-12-31T10:26:53.596892Z  INFO cluster{scale-down-up-nngrhj/demo}: fence demo-rep0-2 against writes
2026-12-31T10:26:53.610712Z  INFO cluster{scale-down-up-nngrhj/demo}: hand the keys of demo-rep0-1 over to demo-rep1-0
2026-12-31T10:26:53.616393Z  INFO cluster{scale-down-up-nngrhj/demo}: hand the keys of demo-rep0-2 over to demo-rep2-0
2026-12-31T10:26:53.624779Z  INFO cluster{scale-down-up-nngrhj/demo}: keep 2 members from being evicted
2026-12-31T10:26:53.676165Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 2: Ready=False with 5 leaders and 0 followers: demo-rep0-1 is leaving
2026-12-31T10:26:53.811374Z  INFO cluster{scale-down-up-nngrhj/demo}: mark claim data-demo-rep0-1 as retired
2026-12-31T10:26:53.811949Z  INFO cluster{scale-down-up-nngrhj/demo}: mark claim data-demo-rep0-2 as retired
2026-12-31T10:26:53.880819Z  INFO cluster{scale-down-up-nngrhj/demo}: resize StatefulSet demo-rep0 from 3 to 1
2026-12-31T10:26:54.704703Z  INFO cluster{scale-down-up-nngrhj/demo}: resize StatefulSet demo-rep0 from 1 to 3
2026-12-31T10:26:54.742773Z  INFO cluster{scale-down-up-nngrhj/demo}: keep 4 members from being evicted
2026-12-31T10:26:54.858226Z  INFO cluster{scale-down-up-nngrhj/demo}: generation 3: Ready=False with 3 leaders and 0 followers: demo-rep0-1 does not exist yet
2026-12-31T10:26:55.124867Z  INFO cluster{scale-down-up-nngrhj/demo}: take the retired claim data-demo-rep0-1 back into use
2026-12-31T10:26:55.125385Z  INFO cluster{scale-down-up-nngrhj/demo}: take the retired claim data-demo-rep0-2 back into use
2026-12-31T10:26:55.395661Z  INFO cluster{scale-down-up-nngrhj/demo}: note that claim data-demo-rep0-2 may hold keys
2026-12-31T10:26:55.415232Z  INFO cluster{scale-down-up-nngrhj/demo}: let demo-rep0-2 take the writes of demo-rep0-2]]></system-err></testcase></testsuite></testsuites>