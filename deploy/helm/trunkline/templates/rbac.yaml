{{- if (.Values.rbac).create -}}
{{- $account := include "trunkline.serviceAccount" . -}}
{{- /* These live outside the release's namespace, where a release of the same name from another may have its own. */ -}}
{{- $role := printf "%s:%s" (include "trunkline.name" .) .Release.Namespace -}}
{{- if not .Values.serviceAccountName }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  labels:
    {{- include "trunkline.labels" . | nindent 4 }}
{{- end }}
{{- range $namespace := include "trunkline.watchedNamespaces" . | fromJsonArray | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role | quote }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "trunkline.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role | quote }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "trunkline.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account | quote }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
