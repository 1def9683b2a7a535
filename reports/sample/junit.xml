<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite id="0" name="shakedown.reference" package="testsuite/shakedown.reference" tests="1" errors="0" failures="1" hostname="localhost" timestamp="2026-12-29T12:21:34.171273151Z" time="2.465" skipped="0"><properties><property name="shakedown.version" value="0.1.0"/><property name="operator.name" value="reference"/><property name="operator.version" value="0.1.0 with the defect late-volume-cleanup"/><property name="kubernetes.version" value="v1.34.3"/><property name="cluster.kind" value="local"/><property name="cluster.pods" value="real processes (valkey-server)"/></properties><testcase name="scale-down-up" time="2.465" classname="shakedown.reference"><failure type="volumes" message="the returning pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, which the scale-down should have discarded"><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the returning pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, which the scale-down should have discarded
  group     wanted  pods ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></failure><system-out><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the returning pod demo-rep0-2 mounted the stale claim data-demo-rep0-2, which the scale-down should have discarded
  group     wanted  pods ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></system-out><system-err><![CDATA[2026-12-29T12:21:31.205176Z  INFO starting version=0.1.0 namespace=scale-down-up-zdsfzz
2026-12-29T12:21:31.617858Z  INFO cluster{scale-down-up-zdsfzz/demo}: create the password Secret
2026-12-29T12:21:31.623616Z  INFO cluster{scale-down-up-zdsfzz/demo}: create StatefulSet demo-rep0 of size 3
2026-12-29T12:21:31.624968Z  INFO cluster{scale-down-up-zdsfzz/demo}: create StatefulSet demo-rep1 of size 1
2026-12-29T12:21:31.625913Z  INFO cluster{scale-down-up-zdsfzz/demo}: create StatefulSet demo-rep2 of size 1
2026-12-29T12:21:31.626973Z  INFO cluster{scale-down-up-zdsfzz/demo}: create StatefulSet demo-follower of size 0
2026-12-29T12:21:31.649877Z  INFO cluster{scale-down-up-zdsfzz/demo}: create the Service
2026-12-29T12:21:31.650262Z  INFO cluster{scale-down-up-zdsfzz/demo}: create the clients' ConfigMap
2026-12-29T12:21:31.680679Z  INFO cluster{scale-down-up-zdsfzz/demo}: generation 1: Ready=False with 0 leaders and 0 followers: pods are being created
2026-12-29T12:21:32.374367Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep0-0 may hold keys
2026-12-29T12:21:32.374709Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep0-1 may hold keys
2026-12-29T12:21:32.374901Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep0-2 may hold keys
2026-12-29T12:21:32.375120Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep1-0 may hold keys
2026-12-29T12:21:32.375309Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep2-0 may hold keys
2026-12-29T12:21:32.435636Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep0-0 take the writes of demo-rep0-0
2026-12-29T12:21:32.435860Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep0-1 take the writes of demo-rep0-1
2026-12-29T12:21:32.436315Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep0-2 take the writes of demo-rep0-2
2026-12-29T12:21:32.436454Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep1-0 take the writes of demo-rep1-0
2026-12-29T12:21:32.436626Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep2-0 take the writes of demo-rep2-0
2026-12-29T12:21:32.518354Z  INFO cluster{scale-down-up-zdsfzz/demo}: generation 1: Ready=True with 5 leaders and 0 followers: all members are ready
2026-12-29T12:21:33.020005Z  INFO cluster{scale-down-up-zdsfzz/demo}: fence demo-rep0-1 against writes
2026-12-29T12:21:33.020382Z  INFO cluster{scale-down-up-zdsfzz/demo}: fence demo-rep0-2 against writes
2026-12-29T12:21:33.022068Z  INFO cluster{scale-down-up-zdsfzz/demo}: hand the keys of demo-rep0-1 over to demo-rep1-0
2026-12-29T12:21:33.022218Z  INFO cluster{scale-down-up-zdsfzz/demo}: hand the keys of demo-rep0-2 over to demo-rep2-0
2026-12-29T12:21:33.033326Z  INFO cluster{scale-down-up-zdsfzz/demo}: generation 2: Ready=False with 5 leaders and 0 followers: demo-rep0-1 is leaving
2026-12-29T12:21:33.104230Z  INFO cluster{scale-down-up-zdsfzz/demo}: mark claim data-demo-rep0-1 as retired
2026-12-29T12:21:33.104442Z  INFO cluster{scale-down-up-zdsfzz/demo}: mark claim data-demo-rep0-2 as retired
2026-12-29T12:21:33.116034Z  INFO cluster{scale-down-up-zdsfzz/demo}: resize StatefulSet demo-rep0 from 3 to 1
2026-12-29T12:21:33.382072Z  INFO cluster{scale-down-up-zdsfzz/demo}: resize StatefulSet demo-rep0 from 1 to 3
2026-12-29T12:21:33.413226Z  INFO cluster{scale-down-up-zdsfzz/demo}: generation 3: Ready=False with 3 leaders and 0 followers: demo-rep0-1 does not exist yet
2026-12-29T12:21:33.607038Z  INFO cluster{scale-down-up-zdsfzz/demo}: take the retired claim data-demo-rep0-1 back into use
2026-12-29T12:21:33.607349Z  INFO cluster{scale-down-up-zdsfzz/demo}: take the retired claim data-demo-rep0-2 back into use
2026-12-29T12:21:33.607536Z  INFO cluster{scale-down-up-zdsfzz/demo}: note that claim data-demo-rep0-2 may hold keys
2026-12-29T12:21:33.626088Z  INFO cluster{scale-down-up-zdsfzz/demo}: let demo-rep0-2 take the writes of demo-rep0-2]]></system-err></testcase></testsuite></testsuites>