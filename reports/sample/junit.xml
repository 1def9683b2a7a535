<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite id="0" name="shakedown.reference" package="testsuite/shakedown.reference" tests="1" errors="0" failures="1" hostname="localhost" timestamp="2026-12-25T10:07:30.121777469Z" time="2.243" skipped="0"><properties><property name="shakedown.version" value="0.1.0"/><property name="operator.name" value="reference"/><property name="operator.version" value="0.1.0 with the defect late-volume-cleanup"/><property name="kubernetes.version" value="v1.34.3"/><property name="cluster.kind" value="local"/><property name="cluster.pods" value="real processes (valkey-server)"/></properties><testcase name="scale-down-up" time="2.243" classname="shakedown.reference"><failure type="volumes" message="the returning pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, which the scale-down should have discarded"><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the returning pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, which the scale-down should have discarded
  group     wanted  pods ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></failure><system-out><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the returning pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, which the scale-down should have discarded
  group     wanted  pods ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></system-out><system-err><![CDATA[2026-12-25T10:07:27.901144Z  INFO starting version=0.1.0 namespace=scale-down-up-sfksbg
2026-12-25T10:07:28.304965Z  INFO cluster{scale-down-up-sfksbg/demo}: create the password Secret
2026-12-25T10:07:28.309243Z  INFO cluster{scale-down-up-sfksbg/demo}: create StatefulSet demo-rep0 of size 3
2026-12-25T10:07:28.309535Z  INFO cluster{scale-down-up-sfksbg/demo}: create StatefulSet demo-rep1 of size 1
2026-12-25T10:07:28.309647Z  INFO cluster{scale-down-up-sfksbg/demo}: create StatefulSet demo-rep2 of size 1
2026-12-25T10:07:28.309736Z  INFO cluster{scale-down-up-sfksbg/demo}: create StatefulSet demo-follower of size 0
2026-12-25T10:07:28.333514Z  INFO cluster{scale-down-up-sfksbg/demo}: generation 1: Ready=False with 0 leaders and 0 followers: pods are being created
2026-12-25T10:07:28.809759Z  INFO cluster{scale-down-up-sfksbg/demo}: note that StatefulSet demo-rep0 may hold keys
2026-12-25T10:07:28.810929Z  INFO cluster{scale-down-up-sfksbg/demo}: note that StatefulSet demo-rep1 may hold keys
2026-12-25T10:07:28.810947Z  INFO cluster{scale-down-up-sfksbg/demo}: note that StatefulSet demo-rep2 may hold keys
2026-12-25T10:07:28.832828Z  INFO cluster{scale-down-up-sfksbg/demo}: generation 1: Ready=True with 5 leaders and 0 followers: all members are ready
2026-12-25T10:07:29.659107Z  INFO cluster{scale-down-up-sfksbg/demo}: fence demo-rep0-1 against writes
2026-12-25T10:07:29.659262Z  INFO cluster{scale-down-up-sfksbg/demo}: fence demo-rep0-2 against writes
2026-12-25T10:07:29.661114Z  INFO cluster{scale-down-up-sfksbg/demo}: hand the keys of demo-rep0-1 over to demo-rep1-0
2026-12-25T10:07:29.661244Z  INFO cluster{scale-down-up-sfksbg/demo}: hand the keys of demo-rep0-2 over to demo-rep2-0
2026-12-25T10:07:29.671647Z  INFO cluster{scale-down-up-sfksbg/demo}: generation 2: Ready=False with 5 leaders and 0 followers: demo-rep0-1 is leaving
2026-12-25T10:07:29.727212Z  INFO cluster{scale-down-up-sfksbg/demo}: mark claim data-demo-rep0-1 as retired
2026-12-25T10:07:29.727269Z  INFO cluster{scale-down-up-sfksbg/demo}: mark claim data-demo-rep0-2 as retired
2026-12-25T10:07:29.733343Z  INFO cluster{scale-down-up-sfksbg/demo}: resize StatefulSet demo-rep0 from 3 to 1
2026-12-25T10:07:29.919880Z  INFO cluster{scale-down-up-sfksbg/demo}: resize StatefulSet demo-rep0 from 1 to 3
2026-12-25T10:07:29.940204Z  INFO cluster{scale-down-up-sfksbg/demo}: generation 3: Ready=False with 3 leaders and 0 followers: demo-rep0-1 does not exist yet
2026-12-25T10:07:30.055704Z  INFO cluster{scale-down-up-sfksbg/demo}: take the retired claim data-demo-rep0-1 back into use
2026-12-25T10:07:30.055806Z  INFO cluster{scale-down-up-sfksbg/demo}: take the retired claim data-demo-rep0-2 back into use]]></system-err></testcase></testsuite></testsuites>