{{- include "trunkline.checkConfig" . -}}
{{- include "trunkline.checkStore" . -}}
{{- include "trunkline.checkDiscovery" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "trunkline.name" . }}
  labels:
    {{- include "trunkline.labels" . | nindent 4 }}
data:
  {{- $files := dict }}
  {{- range $name, $content := .Values.files }}
  {{- $_ := set $files $name (include "trunkline.text" (list (print "files." $name) $content)) }}
  {{- end }}
  {{- merge (dict "trunkline.yaml" (include "trunkline.config" .)) $files | toYaml | nindent 2 }}
