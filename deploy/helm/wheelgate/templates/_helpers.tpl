{{- define "wheelgate.name" -}}
{{- ternary .Release.Name (printf "%s-wheelgate" .Release.Name) (contains "wheelgate" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "wheelgate.selector" -}}
app.kubernetes.io/name: wheelgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "wheelgate.metadata" -}}
name: {{ include "wheelgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "wheelgate.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Not empty if a pod holds nothing that must be kept. */}}
{{- define "wheelgate.stateless" -}}
{{- if and .Values.database.existingSecret .Values.s3.url }}true{{ end -}}
{{- end }}

{{/* Stops the release if the values cannot work. */}}
{{- define "wheelgate.check" -}}
{{- $stateless := include "wheelgate.stateless" . }}
{{- if and (gt (int .Values.replicaCount) 1) (not $stateless) }}
{{- fail "Several replicas cannot share SQLite or a volume: set database.existingSecret and s3.url, or replicaCount=1" }}
{{- end }}
{{- if and $stateless (not .Values.adminToken.existingSecret) }}
{{- fail "Set adminToken.existingSecret: these pods have no volume, so a token saved in one would be lost" }}
{{- end }}
{{- if and $stateless .Values.persistence.existingClaim }}
{{- fail "persistence.existingClaim has no effect with both database and s3" }}
{{- end }}
{{- if and (not .Values.s3.url) (or .Values.s3.endpoint .Values.s3.region .Values.s3.existingSecret) }}
{{- fail "The s3 values have no effect without s3.url" }}
{{- end }}
{{- if and (not .Values.ingress.host) (or .Values.ingress.className .Values.ingress.tlsSecret .Values.ingress.annotations) }}
{{- fail "The ingress values have no effect without ingress.host" }}
{{- end }}
{{- $top := first (regexSplit "(?m)^[ \\t]*\\[" .Values.config 2) | default "" }}
{{- $owned := "data_dir|host|port|workers|drain_delay|log_format|access_log|secrets_dir|admin_token_file|database(_file)?|redis(_file)?|blobs|s3_endpoint|s3_region|tls_cert|tls_key" }}
{{- with regexFind (printf "(?m)^[ \\t]*[\"']?(%s)[\"']?[ \\t]*=" $owned) $top }}
{{- fail (printf "config sets %s, which the chart sets from its own values; see values.yaml" (trimAll " \t=" .)) }}
{{- end }}
{{- end }}

{{- define "wheelgate.config" -}}
data_dir = "/data/wheelgate-data"
host = "0.0.0.0"
port = 8381
workers = {{ int .Values.workers }}
drain_delay = "{{ int .Values.drainDelaySeconds }}s"
log_format = {{ quote .Values.log.format }}
access_log = {{ .Values.log.access }}
{{- if .Values.secrets.existingSecret }}
secrets_dir = "/etc/wheelgate/secrets"
{{- end }}
{{- if .Values.adminToken.existingSecret }}
admin_token_file = "/etc/wheelgate/server/adminToken"
{{- end }}
{{- if .Values.database.existingSecret }}
database_file = "/etc/wheelgate/server/database"
{{- end }}
{{- if .Values.redis.existingSecret }}
redis_file = "/etc/wheelgate/server/redis"
{{- end }}
{{- if .Values.tls.existingSecret }}
tls_cert = "/etc/wheelgate/tls/tls.crt"
tls_key = "/etc/wheelgate/tls/tls.key"
{{- end }}
{{- with .Values.s3.url }}
blobs = {{ quote . }}
{{- end }}
{{- with .Values.s3.endpoint }}
s3_endpoint = {{ quote . }}
{{- end }}
{{- with .Values.s3.region }}
s3_region = {{ quote . }}
{{- end }}

{{ .Values.config | trimPrefix "\ufeff" | replace "\r\n" "\n" }}
{{- end }}
