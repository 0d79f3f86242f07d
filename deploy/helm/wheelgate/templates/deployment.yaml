{{- include "wheelgate.check" . }}
{{- $name := include "wheelgate.name" . }}
{{- $stateless := include "wheelgate.stateless" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.existingSecret) }}
{{- $hasSecrets := or .Values.adminToken.existingSecret .Values.database.existingSecret .Values.redis.existingSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wheelgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  strategy:
    {{- if $stateless }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "wheelgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "wheelgate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8381" "prometheus.io/path" "/-/metrics" "prometheus.io/scheme" (lower $scheme) }}
        {{- merge (dict "checksum/config" (include "wheelgate.config" . | sha256sum)) .Values.podAnnotations $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainDelaySeconds 30 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if $stateless }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "wheelgate.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: wheelgate
          image: "{{ required "Set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: WHEELGATE_CONFIG
              value: /etc/wheelgate/config/wheelgate.toml
            {{- if .Values.s3.existingSecret }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $.Values.s3.existingSecret }}
                  key: {{ . }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8381
          # Ten minutes, for a migration.
          startupProbe:
            httpGet: {path: /-/health, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 600
          # Not /-/ready: a restart does not bring the database back, and empties the memory cache.
          livenessProbe:
            httpGet: {path: /-/health, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: {{ .Values.readinessPath }}, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Whole folders, since a file that is mounted by subPath never changes.
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/wheelgate/config, readOnly: true}
            {{- if $hasSecrets }}
            - {name: server, mountPath: /etc/wheelgate/server, readOnly: true}
            {{- end }}
            {{- range list "secrets" "tls" }}
            {{- if (get $.Values .).existingSecret }}
            - {name: {{ . }}, mountPath: /etc/wheelgate/{{ . }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: data
          {{- if $stateless }}
          emptyDir:
            sizeLimit: {{ .Values.scratchSize }}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
          {{- end }}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: {{ $name }}
        {{- if $hasSecrets }}
        # Apart from `secrets`, which applied settings may name.
        - name: server
          projected:
            defaultMode: 288  # 0440
            sources:
              {{- range $key := list "adminToken" "database" "redis" }}
              {{- $given := get $.Values $key }}
              {{- if $given.existingSecret }}
              - secret:
                  name: {{ quote $given.existingSecret }}
                  items:
                    - {key: {{ quote $given.key }}, path: {{ $key }}}
              {{- end }}
              {{- end }}
        {{- end }}
        {{- range $key := list "secrets" "tls" }}
        {{- with (get $.Values $key).existingSecret }}
        - name: {{ $key }}
          secret:
            secretName: {{ quote . }}
            defaultMode: 288
        {{- end }}
        {{- end }}
