{{ .Files.Get "rbac.yaml" }}
---
{{ .Files.Get "deployment.yaml" | replace "\"${{ values.defect }}\"" (quote .Values.defect) }}
