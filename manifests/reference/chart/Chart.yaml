apiVersion: v2
name: shakedown-reference-operator
description: Shakedown's reference operator for Valkey, confined to the release's namespace. Install its CRD first.
version: 0.1.0
