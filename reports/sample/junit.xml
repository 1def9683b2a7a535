<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite id="0" name="shakedown.reference" package="testsuite/shakedown.reference" tests="1" errors="0" failures="1" hostname="localhost" timestamp="2026-12-29T23:13:29.4556566Z" time="3.794" skipped="0"><properties><property name="shakedown.version" value="0.1.0"/><property name="operator.name" value="reference"/><property name="operator.version" value="0.1.0 with the defect late-volume-cleanup"/><property name="kubernetes.version" value="v1.34.3"/><property name="cluster.kind" value="local"/><property name="cluster.pods" value="real processes (valkey-server)"/></properties><testcase name="scale-down-up" time="3.794" classname="shakedown.reference"><failure type="volumes" message="the re-created pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, a PVC that must not be reused after a scale-down"><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the re-created pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, a PVC that must not be reused after a scale-down
  group     wanted       ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></failure><system-out><![CDATA[FAIL scale-down-up  step 7 (settle), volumes
  the re-created pod demo-rep0-1 mounted the stale claim data-demo-rep0-1, a PVC that must not be reused after a scale-down
  group     wanted       ready  joined
  rep0           3           3       -
  rep1           1           1       -
  rep2           1           1       -
  follower       0           0       -
  reproducer: scale-down-up/issue.md]]></system-out><system-err><![CDATA[2026-12-29T23:13:25.087827Z  INFO starting version=0.1.0 namespace=scale-down-up-wgcptc
2026-12-29T23:13:25.569370Z  INFO cluster{scale-down-up-wgcptc/demo}: create the password Secret
2026-12-29T23:13:25.577958Z  INFO cluster{scale-down-up-wgcptc/demo}: create StatefulSet demo-rep0 of size 3
2026-12-29T23:13:25.579683Z  INFO cluster{scale-down-up-wgcptc/demo}: create StatefulSet demo-rep1 of size 1
2026-12-29T23:13:25.580948Z  INFO cluster{scale-down-up-wgcptc/demo}: create StatefulSet demo-rep2 of size 1
2026-12-29T23:13:25.582251Z  INFO cluster{scale-down-up-wgcptc/demo}: create StatefulSet demo-follower of size 0
2026-12-29T23:13:25.626809Z  INFO cluster{scale-down-up-wgcptc/demo}: create the Service
2026-12-29T23:13:25.627741Z  INFO cluster{scale-down-up-wgcptc/demo}: create the clients' ConfigMap
2026-12-29T23:13:25.668157Z  INFO cluster{scale-down-up-wgcptc/demo}: generation 1: Ready=False with 0 leaders and 0 followers: pods are being created
2026-12-29T23:13:26.739030Z  INFO cluster{scale-down-up-wgcptc/demo}: note that claim data-demo-rep1-0 may hold keys
2026-12-29T23:13:26.739529Z  INFO cluster{scale-down-up-wgcptc/demo}: note that claim data-demo-rep2-0 may hold keys
2026-12-29T23:13:26.789616Z  INFO cluster{scale-down-up-wgcptc/demo}: let demo-rep1-0 take the writes of demo-rep1-0
2026-12-29T23:13:26.796306Z  INFO cluster{scale-down-up-wgcptc/demo}: let demo-rep2-0 take the writes of demo-rep2-0
2026-12-29T23:13:26.835168Z  INFO cluster{scale-down-up-wgcptc/demo}: generation 1: Ready=False with 2 leaders and 0 followers: demo-rep0-0 is not ready
2026-12-29T23:13:26.917994Z  INFO cluster{scale-down-up-wgcptc/demo}: note that claim data-demo-rep0-0 may hold keys
2026-12-29T23:13:26.918288Z  INFO cluster{scale-down-up-wgcptc/demo}: note that claim data-demo-rep0-1 may hold keys
2026-12-29T23:13:26.918395Z  INFO cluster{scale-down-up-wgcptc/demo}: note that claim data-demo-rep0-2 may hold keys
2026-12-29T23:13:26.943967Z  INFO cluster{scale-down-up-wgcptc/demo}: let demo-rep0-0 take the writes of demo-rep0-0
2026-12-29T23:13:26.944304Z  INFO cluster{scale-down-up-wgcptc/demo}: let demo-rep0-1 take the writes of demo-rep0-1
2026-12-29T23:13:26.946959Z  INFO cluster{scale-down-up-wgcptc/demo}: let demo-rep0-2 take the writes of demo-rep0-2
2026-12-29T23:13:27.046247Z  INFO cluster{scale-down-up-wgcptc/demo}: generation 1: Ready=True with 5 leaders and 0 followers: all members are ready
2026-12-29T23:13:27.731568Z  INFO cluster{scale-down-up-wgcptc/demo}: fence demo-rep0-1 against writes
2026-12-29T23:13:27.731957Z  INFO cluster{scale-down-up-wgcptc/demo}: fence demo-rep0-2 against writes
2026-12-29T23:13:27.734597Z  INFO cluster{scale-down-up-wgcptc/demo}: hand the keys of demo-rep0-1 over to demo-rep1-0
2026-12-29T23:13:27.735105Z  INFO cluster{scale-down-up-wgcptc/demo}: hand the keys of demo-rep0-2 over to demo-rep2-0
2026-12-29T23:13:27.754978Z  INFO cluster{scale-down-up-wgcptc/demo}: generation 2: Ready=False with 5 leaders and 0 followers: demo-rep0-1 is leaving
2026-12-29T23:13:27.838160Z  INFO cluster{scale-down-up-wgcptc/demo}: mark claim data-demo-rep0-1 as retired
2026-12-29T23:13:27.838483Z  INFO cluster{scale-down-up-wgcptc/demo}: mark claim data-demo-rep0-2 as retired
2026-12-29T23:13:27.858448Z  INFO cluster{scale-down-up-wgcptc/demo}: resize StatefulSet demo-rep0 from 3 to 1
2026-12-29T23:13:28.286687Z  INFO cluster{scale-down-up-wgcptc/demo}: note that no pod uses claim data-demo-rep0-1
2026-12-29T23:13:28.287966Z  INFO cluster{scale-down-up-wgcptc/demo}: note that no pod uses claim data-demo-rep0-2
2026-12-29T23:13:28.394345Z  INFO cluster{scale-down-up-wgcptc/demo}: resize StatefulSet demo-rep0 from 1 to 3
2026-12-29T23:13:28.455113Z  INFO cluster{scale-down-up-wgcptc/demo}: generation 3: Ready=False with 3 leaders and 0 followers: demo-rep0-1 does not exist yet
2026-12-29T23:13:28.607067Z  INFO cluster{scale-down-up-wgcptc/demo}: take the retired claim data-demo-rep0-1 back into use
2026-12-29T23:13:28.607788Z  INFO cluster{scale-down-up-wgcptc/demo}: take the retired claim data-demo-rep0-2 back into use]]></system-err></testcase></testsuite></testsuites>