{{- /* Neither server has a login, and both can start runs. */}}
{{- $ours := include "labels" . | fromYaml }}
{{- $peers := dict "code" (list (dict "podSelector" (dict "matchLabels" $ours))) "webserver" .Values.ui.allowFrom }}
{{- range $name, $from := $peers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{ toJson $ours }}
spec:
  podSelector:
    matchLabels: {{ merge (dict "app.kubernetes.io/component" $name) $ours | toJson }}
  policyTypes: [Ingress]
  {{- with $from }}
  ingress: [{from: {{ toJson . }}}]
  {{- end }}
{{- end }}
