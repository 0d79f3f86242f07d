apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wheelgate.metadata" . | nindent 2 }}
data:
  wheelgate.toml: |
    {{- include "wheelgate.config" . | nindent 4 }}
