{{/* The `store` value in its full form, as YAML. Empty if there is none. */}}
{{- define "trunkline.store" -}}
{{- with .Values.store -}}
{{- $store := ternary . (dict "url" .) (kindIs "map" .) -}}
{{- with omit $store "url" "existingSecret" "key" -}}
{{- fail (printf "store takes url, or existingSecret and key, but not %s. For `tls`, write `store: {url: \"${TRUNKLINE_STORE_URL}\", tls: ...}` in config" (keys . | sortAlpha | join ", ")) -}}
{{- end -}}
{{- if and $store.url $store.existingSecret -}}
{{- fail "set store.url or store.existingSecret, not both" -}}
{{- else if and $store.url (not (regexMatch "^\\s*postgres(ql)?://" (toString $store.url))) -}}
{{- fail "store.url must be a URL such as postgres://user:password@host/database" -}}
{{- else if or $store.url $store.existingSecret -}}
{{- toYaml $store -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The config's keys that make the gateway open SQLite, as in "auth.login, console". Empty if it won't. */}}
{{- define "trunkline.sqliteFeatures" -}}
{{- $config := include "trunkline.config" . | fromYaml -}}
{{- $auth := ternary $config.auth dict (kindIs "map" $config.auth) -}}
{{- $features := list -}}
{{- if $auth.login -}}
{{- $features = append $features "auth.login" -}}
{{- end -}}
{{- /* A bare key turns these two on. */ -}}
{{- if hasKey $auth "issued_keys" -}}
{{- $features = append $features "auth.issued_keys" -}}
{{- end -}}
{{- if hasKey $config "console" -}}
{{- $features = append $features "console" -}}
{{- end -}}
{{- if and (kindIs "map" $config.audit) $config.audit.keep -}}
{{- $features = append $features "audit.keep" -}}
{{- end -}}
{{- range ternary $config.policy (list $config.policy) (kindIs "slice" $config.policy) -}}
{{- if and (kindIs "map" .) .approve -}}
{{- $features = append $features "an approve rule" | uniq -}}
{{- end -}}
{{- end -}}
{{- if not $config.store -}}
{{- join ", " $features -}}
{{- end -}}
{{- end -}}

{{/* The name of the claim that holds the pod's state. Empty if the state is on an emptyDir. */}}
{{- define "trunkline.stateClaim" -}}
{{- $persistence := .Values.persistence | default dict -}}
{{- $isNeeded := or $persistence.existingClaim (include "trunkline.sqliteFeatures" .) -}}
{{- if ternary $isNeeded $persistence.enabled (kindIs "invalid" $persistence.enabled) -}}
{{- $persistence.existingClaim | default (printf "%s-state" (include "trunkline.name" .)) -}}
{{- end -}}
{{- end -}}

{{/* Stops the install where sign-ins and keys would be split between replicas, or be kept elsewhere than was asked. */}}
{{- define "trunkline.checkStore" -}}
{{- $text := include "trunkline.config" . -}}
{{- $config := fromYaml $text -}}
{{- $features := include "trunkline.sqliteFeatures" . -}}
{{- $claim := include "trunkline.stateClaim" . -}}
{{- $several := or .Values.autoscaling.enabled (gt (int .Values.replicas) 1) -}}
{{- $oneReplica := ternary "autoscaling.enabled=false and replicas=1" "replicas=1" (not (not .Values.autoscaling.enabled)) -}}
{{- if and (include "trunkline.store" .) (not (contains "${TRUNKLINE_STORE_URL" (ternary $text (toJson $config.store) (hasKey $config "Error")))) -}}
{{- fail "config doesn't use the chart's `store`: it has a `store` of its own, or is in a form that the chart can't add to. Set its `store` to \"${TRUNKLINE_STORE_URL}\", or remove the chart's" -}}
{{- end -}}
{{- if and $config.store (not ($config.cluster).secret) -}}
{{- fail "what is in the store is sealed with a secret: add `cluster: {secret: \"${TRUNKLINE_CLUSTER_SECRET}\"}` to config" -}}
{{- end -}}
{{- if and $several $features -}}
{{- fail (printf "config has %s, so replicas must share a store, or each would have its own sign-ins and keys in SQLite. Set store.url to a PostgreSQL URL, or store.existingSecret to a Secret that holds one; or set %s" $features $oneReplica) -}}
{{- end -}}
{{- if and $several $claim -}}
{{- fail (printf "replicas can't share the state volume: set persistence.enabled=false, or %s" $oneReplica) -}}
{{- end -}}
{{- if and $claim $features $config.state_dir (not (hasPrefix "/var/lib/trunkline/" (printf "%s/" (clean (toString $config.state_dir))))) -}}
{{- fail "state_dir puts SQLite outside the state volume, /var/lib/trunkline: remove it from config, or set persistence.enabled=false if a volume of your own holds it" -}}
{{- end -}}
{{- end -}}

{{/* Says so if sign-ins and keys may be lost with a pod. */}}
{{- define "trunkline.storeWarning" -}}
{{- $config := include "trunkline.config" . | fromYaml -}}
{{- if include "trunkline.stateClaim" . -}}
{{- else if include "trunkline.sqliteFeatures" . -}}
sign-ins and keys are in SQLite, and are lost whenever the pod is replaced
{{- if $config.state_dir }}, unless a volume of your own holds state_dir{{ end }}.
Set persistence.enabled=true, or set store.url to a PostgreSQL URL.
{{- else if and $config.Error (regexMatch "\\b(login|issued_keys|console)\\W?\\s*:" .Values.config) (not (regexMatch "\\bstore\\W?\\s*:" .Values.config)) -}}
the chart can't read the config, which seems to keep sign-ins or keys in SQLite: each pod has its own, and loses them.
Give the config a `store`, or set replicas=1 and persistence.enabled=true.
{{- end -}}
{{- end -}}
