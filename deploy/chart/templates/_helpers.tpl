{{- define "labels" -}}
app.kubernetes.io/name: consdb-pipelines
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "image" -}}
{{ required "Set image to the one that you built from deploy/Dockerfile" .Values.image }}
{{- end }}

{{/* What a container gets, as YAML with `envFrom`, `volumes` and `volumeMounts`. */}}
{{- define "access" }}
{{- $values := .root.Values }}
{{- $name := .root.Release.Name }}
envFrom:
  {{- if ne .role "dagster" }}
  - configMapRef: {name: {{ $name }}-settings}
  - secretRef: {name: {{ get $values.secrets .role }}}
  {{- end }}
  {{- if ne .role "reader" }}
  - secretRef: {name: {{ $values.secrets.dagster }}}
  {{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  - {name: home, emptyDir: {}}
  - {name: instance, configMap: {name: {{ $name }}-instance}}
  - {name: files, configMap: {name: {{ $name }}-files}}
  {{- if eq .role "writer" }}{{ with $values.volumes }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: home, mountPath: /opt/dagster}
  - {name: instance, mountPath: /opt/dagster/dagster.yaml, subPath: dagster.yaml}
  - {name: instance, mountPath: /opt/dagster/workspace.yaml, subPath: workspace.yaml}
  - {name: files, mountPath: /etc/consdb-pipelines}
  {{- if eq .role "writer" }}{{ with $values.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}

{{- define "confinement" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* What this chart adds to the project's dagster.yaml. */}}
{{- define "instance" }}
{{- $access := include "access" (dict "root" . "role" "writer") | fromYaml }}
concurrency:
  runs:
    max_concurrent_runs: {{ .Values.maxConcurrentRuns }}
{{- /* A node may have to be added, and the image pulled. */}}
run_monitoring: {start_timeout_seconds: 600}
{{- /* A run that lost its pod is started again, since every write can be repeated. */}}
run_retries: {enabled: true, max_retries: 2, retry_on_asset_or_op_failure: false}
run_launcher:
  module: dagster_k8s
  class: K8sRunLauncher
  config:
    job_image: {{ include "image" . | quote }}
    job_namespace: {{ .Release.Namespace | quote }}
    image_pull_secrets: {{ toJson .Values.imagePullSecrets }}
    service_account_name: default
    instance_config_map: {{ .Release.Name }}-instance
    dagster_home: /opt/dagster
    labels: {{- include "labels" . | nindent 6 }}
    {{- /* Otherwise a run's tags, which the UI can edit, could name any image, command or Secret. */}}
    only_allow_user_defined_k8s_config_fields: {container_config: {resources: true}}
    only_allow_user_defined_env_vars: []
    run_k8s_config:
      job_spec_config: {ttlSecondsAfterFinished: 900}
      pod_spec_config:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: {{ toJson .Values.podSecurityContext }}
        volumes: {{ toJson $access.volumes }}
      container_config:
        envFrom: {{ toJson $access.envFrom }}
        volumeMounts: {{ toJson $access.volumeMounts }}
        resources: {{ toJson .Values.resources.run }}
        securityContext: {{ include "confinement" . }}
{{- end }}
