apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
spec: {template: {spec: {containers: [{name: toy, image: {{ required "give an image" .Values.image | quote }}}]}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: uninstall
  annotations: {helm.sh/hook: pre-delete}
