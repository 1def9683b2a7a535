apiVersion: chainsaw.kyverno.io/v1alpha2
kind: Configuration
metadata:
  name: core
spec:
  execution: {parallel: 5}
  # An assertion can only fail by running out of time, and a rollout of 14 pods takes a minute on two cores.
  timeouts: {assert: 2m, error: 2m, exec: 1m, delete: 1m, cleanup: 2m}
