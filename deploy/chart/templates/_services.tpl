{{/* Each service: its access, its command, its probes, and the port that it offers to other pods. */}}
{{- define "services" }}
webserver:
  role: dagster
  command: [dagster-webserver, --host, {{ if .Values.ui.allowFrom }}0.0.0.0{{ else }}127.0.0.1{{ end }}, --port, "3000", --workspace, workspace.yaml]
  alive:
    exec:
      command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]
  {{- if .Values.ui.allowFrom }}
  port: 3000
  {{- end }}
daemon:
  role: dagster
  first: [sh, -c, dagster instance migrate && dagster instance concurrency set kpf_reprocessing 1]
  command: [dagster-daemon, run, --workspace, workspace.yaml, --log-level, warning]
  alive:
    exec:
      command: [dagster-daemon, liveness-check]
code:
  role: writer
  command: [dagster, api, grpc, --host, 0.0.0.0, --port, "4000", --module-name, consdb_pipelines.definitions]
  alive:
    exec:
      command: [dagster, api, grpc-health-check, --port, "4000"]
  port: 4000
api:
  role: reader
  command: [consdb-pipelines, serve, --host, 0.0.0.0, --port, "8080"]
  alive:
    httpGet: {path: /healthz, port: 8080}
  ready:
    httpGet: {path: /readyz, port: 8080}
  port: 8080
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
{{- if .Values.watcher.enabled }}
watcher:
  role: writer
  command: [consdb-pipelines, tsdb, watch]
  alive:
    exec:
      command: [python, -m, consdb_pipelines.kpf.liveness]
{{- end }}
{{- end }}
