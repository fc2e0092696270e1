{{- range $name, $service := include "services" . | fromYaml }}
{{- $access := include "access" (dict "root" $ "role" $service.role) | fromYaml }}
{{- $launchesRuns := eq $service.role "dagster" }}
{{- $labels := merge (dict "app.kubernetes.io/component" $name) (include "labels" $ | fromYaml) }}
{{- $container := dict "image" (include "image" $) "envFrom" $access.envFrom "volumeMounts" $access.volumeMounts }}
{{- $_ := set $container "resources" (get $.Values.resources $name) }}
{{- $_ = set $container "securityContext" (include "confinement" $ | fromYaml) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{ toJson $labels }}
spec:
  replicas: 1
  {{- if not $service.port }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum }}
        {{- with $service.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ if $launchesRuns }}{{ $.Release.Name }}-launcher{{ else }}default{{ end }}
      automountServiceAccountToken: {{ $launchesRuns }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext: {{ toJson $.Values.podSecurityContext }}
      volumes: {{ toJson $access.volumes }}
      {{- with $service.first }}
      initContainers:
        - name: migrate
          command: {{ toJson . }}
          {{- toYaml $container | nindent 10 }}
      {{- end }}
      containers:
        - name: {{ $name }}
          command: {{ toJson $service.command }}
          {{- toYaml $container | nindent 10 }}
          {{- with $service.port }}
          ports: [{containerPort: {{ . }}}]
          {{- end }}
          startupProbe:
            {{- toYaml $service.alive | nindent 12 }}
            periodSeconds: 10
            timeoutSeconds: 20
            failureThreshold: 30
          livenessProbe:
            {{- toYaml $service.alive | nindent 12 }}
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 5
          {{- with $service.ready }}
          readinessProbe:
            {{- toYaml . | nindent 12 }}
            timeoutSeconds: 5
          {{- end }}
{{- with $service.port }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector: {{ toJson $labels }}
  ports: [{port: {{ . }}}]
{{- end }}
{{- end }}
