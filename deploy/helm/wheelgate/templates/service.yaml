apiVersion: v1
kind: Service
metadata:
  {{- include "wheelgate.metadata" . | nindent 2 }}
  annotations:
    {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "wheelgate.selector" . | nindent 4 }}
  ports:
    - name: {{ ternary "http" "https" (empty .Values.tls.existingSecret) }}
      port: {{ int .Values.service.port }}
      targetPort: http
