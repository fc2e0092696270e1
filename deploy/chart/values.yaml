# Built from deploy/Dockerfile, and pushed where the cluster can pull it.
image: ""
imagePullSecrets: []

# Names of Secrets that you create. Each key of one becomes an environment variable.
secrets:
  # DAGSTER_POSTGRES_URL, as postgresql+psycopg2://user:password@host:5432/database
  dagster: consdb-pipelines-dagster
  # For runs, the code location and the watcher: DB_USER, DB_PASS, TSDBUSER, TSDBPASS, LSST_DB_AUTH_CREDENTIALS
  writer: consdb-pipelines-writer
  # For the API: the same keys and DAGSTER_POSTGRES_URL, with roles that only read
  reader: consdb-pipelines-reader

# Environment variables that are not secret, such as DB_HOST.
settings: {}
# File names and their text, mounted in /etc/consdb-pipelines: those of APDB_CONFIG and PPDB_CONFIG, say.
files: {}
# Data roots, mounted in runs, the code location and the watcher.
volumes: []
volumeMounts: []

maxConcurrentRuns: 4

watcher:
  enabled: false

# Dagster's UI has no login. With no peers here it listens on its pod's loopback, for `kubectl port-forward`.
# With NetworkPolicy peers, such as your authenticating proxy, it gets a Service that only they may reach.
ui:
  allowFrom: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}

resources:
  webserver: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 1Gi}}
  daemon: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 1Gi}}
  code: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}
  api: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 1Gi}}
  watcher: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
  run: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 8Gi}}
