{{- $name := include "trunkline.name" . -}}
{{- $store := include "trunkline.store" . | fromYaml -}}
{{- $claim := include "trunkline.stateClaim" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    {{- include "trunkline.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if or $claim (include "trunkline.sqliteFeatures" .) }}
    # The old pod ends before the new one starts, so that a rollout never has two on one SQLite file.
    type: Recreate
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "trunkline.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "trunkline.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Variables are read once, so new secrets need new pods. A new config does not.
        checksum/secrets: {{ toJson .Values.secrets | sha256sum | quote }}
        {{- with $store.url }}
        checksum/store: {{ sha256sum . | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds }}
      {{- with include "trunkline.serviceAccount" . }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: {{ or (.Values.rbac).create (include "trunkline.needsToken" .) | empty | not }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        {{- if $claim }}
        # Or each mount would make the store's files readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trunkline
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - -c
            - /etc/trunkline/trunkline.yaml
            - --listen
            - 0.0.0.0:8080
            - --admin-listen
            - 0.0.0.0:8081
            - --workers
            - {{ .Values.workers | quote }}
          ports:
            - {name: mcp, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          envFrom:
            {{- range prepend .Values.existingSecrets $name }}
            - secretRef: {name: {{ . | quote }}}
            {{- end }}
          {{- if or .Values.env $store.existingSecret }}
          env:
            {{- with $store.existingSecret }}
            - name: TRUNKLINE_STORE_URL
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: {{ $store.key | default "url" | quote }}}
            {{- end }}
            {{- range $key, $value := .Values.env }}
            - {name: {{ $key | quote }}, value: {{ include "trunkline.text" (list (print "env." $key) $value) | quote }}}
            {{- end }}
          {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ .Values.shutdown.delaySeconds | quote }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/trunkline, readOnly: true}
            - {name: state, mountPath: /var/lib/trunkline}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if $claim }}
        - {name: state, persistentVolumeClaim: {claimName: {{ $claim | quote }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trunkline.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
