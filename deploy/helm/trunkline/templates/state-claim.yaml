{{- $persistence := .Values.persistence | default dict -}}
{{- if and (include "trunkline.stateClaim" .) (not $persistence.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "trunkline.stateClaim" . }}
  labels:
    {{- include "trunkline.labels" . | nindent 4 }}
  annotations:
    # An uninstall, or a config that no longer needs the volume, must not delete everyone's keys.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $persistence.accessMode | default "ReadWriteOnce" | quote }}]
  {{- with $persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $persistence.size | default "1Gi" | quote }}}
{{- end }}
