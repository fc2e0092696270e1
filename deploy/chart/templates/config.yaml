apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-instance
  labels: {{- include "labels" . | nindent 4 }}
data:
  dagster.yaml: |
    {{- mergeOverwrite (.Files.Get "dagster.yaml" | fromYaml) (include "instance" . | fromYaml) | toYaml | nindent 4 }}
  workspace.yaml: |
    load_from:
      - grpc_server: {host: {{ .Release.Name }}-code, port: 4000, location_name: consdb_pipelines}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels: {{- include "labels" . | nindent 4 }}
data:
  {{- range $name, $value := .Values.settings }}
  {{- /* Helm reads 20250401 as a float, which `quote` would write with an exponent. */}}
  {{ $name }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
  {{- else }} {}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-files
  labels: {{- include "labels" . | nindent 4 }}
data: {{ toJson .Values.files }}
