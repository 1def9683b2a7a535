apiVersion: v2
name: toy
version: 0.1.0
kubeVersion: ">=1.21.0"
