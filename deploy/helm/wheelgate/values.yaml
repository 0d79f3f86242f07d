# docs/kubernetes.md explains these.

image:
  repository: ""  # Required: where you pushed the image from deploy/Dockerfile.
  tag: ""  # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs `database` and `s3`.
replicaCount: 1
workers: 1

# The rest of wheelgate.toml. If it names no index, `wheelgate apply` sets them.
config: ""

# Each `existingSecret` is the name of a Secret in the release's namespace.
adminToken:
  existingSecret: ""
  key: token
database:
  existingSecret: ""  # A postgresql:// URL. Without it, SQLite on the volume.
  key: url
redis:
  existingSecret: ""
  key: url
s3:
  url: ""  # s3://bucket/prefix. Without it, files are on the volume.
  endpoint: ""
  region: ""
  existingSecret: ""  # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Or use a role.
secrets:
  existingSecret: ""  # Each key is a file in /etc/wheelgate/secrets, for settings to name.
tls:
  existingSecret: ""  # For the pods to serve HTTPS themselves.

# The volume, which there is unless both `database` and `s3` are set.
persistence:
  size: 64Gi  # Room for max_cache_size (50 GiB by default) and your own packages.
  storageClass: ""
  existingClaim: ""
# Otherwise each pod has this much for blob_cache_size (10 GiB), pages and uploads under way.
scratchSize: 20Gi

log:
  format: json
  access: true

# A pod serves this long after it is told to stop, and is given 30 seconds more to finish.
drainDelaySeconds: 10
# With /-/health, pods stay in the Service without the database, and serve what they hold.
readinessPath: /-/ready

service:
  type: ClusterIP
  port: 80
  annotations: {}
ingress:
  host: ""  # There is an Ingress if this is set.
  className: ""
  tlsSecret: ""
  annotations: {}
serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 250m
    memory: 512Mi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {}
podLabels: {}
env: []
nodeSelector: {}
tolerations: []
affinity: {}
