{{- $name := include "trunkline.name" . -}}
{{- /* An upgrade keeps what the install made, or every session and key would be lost. */ -}}
{{- $installed := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
{{- $data := dict -}}
{{- range list "TRUNKLINE_API_KEY" "TRUNKLINE_CLUSTER_SECRET" -}}
{{- $_ := set $data . (get $installed . | default (randAlphaNum 48 | b64enc)) -}}
{{- end -}}
{{- range $key, $value := .Values.secrets -}}
{{- $_ := set $data $key (include "trunkline.text" (list (print "secrets." $key) $value) | b64enc) -}}
{{- end -}}
{{- with (include "trunkline.store" . | fromYaml).url -}}
{{- $_ := set $data "TRUNKLINE_STORE_URL" (b64enc .) -}}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "trunkline.labels" . | nindent 4 }}
type: Opaque
data:
  {{- toYaml $data | nindent 2 }}
