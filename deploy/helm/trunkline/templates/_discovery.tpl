{{/* The pods' service account. Empty for the namespace's default one. */}}
{{- define "trunkline.serviceAccount" -}}
{{- if .Values.serviceAccountName -}}
{{- .Values.serviceAccountName -}}
{{- else if (.Values.rbac).create -}}
{{- include "trunkline.name" . -}}
{{- end -}}
{{- end -}}

{{/* Not empty if the gateway will ask the API server for Services with the token of the pod's service account. */}}
{{- define "trunkline.needsToken" -}}
{{- $text := toString .Values.config -}}
{{- $config := fromYaml $text -}}
{{- if $config.Error -}}
{{- if and (regexMatch "\\bkubernetes\\W?\\s*:" $text) (not (contains "kubeconfig" $text)) -}}
true
{{- end -}}
{{- else if kindIs "map" $config.kubernetes -}}
{{- if not $config.kubernetes.kubeconfig -}}
true
{{- end -}}
{{- else if hasKey $config "kubernetes" -}}
true
{{- end -}}
{{- end -}}

{{/* The config's kubernetes.namespaces, as a JSON list. An empty list stands for the whole cluster. */}}
{{- define "trunkline.watchedNamespaces" -}}
{{- include "trunkline.checkConfig" . -}}
{{- $config := fromYaml .Values.config -}}
{{- $ownRole := "or give serviceAccountName a role of your own in place of rbac.create" -}}
{{- /* A guess could grant the whole cluster to a config that names two namespaces. */ -}}
{{- if $config.Error -}}
{{- fail (printf "the chart can't read the config, so it can't tell which namespaces the role is for: write the config as YAML, %s" $ownRole) -}}
{{- end -}}
{{- $kubernetes := ternary $config.kubernetes dict (kindIs "map" $config.kubernetes) -}}
{{- $given := ternary list $kubernetes.namespaces (kindIs "invalid" $kubernetes.namespaces) -}}
{{- $namespaces := ternary $given (list $given) (kindIs "slice" $given) -}}
{{- range $namespaces -}}
{{- if not (and (kindIs "string" .) (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" .)) -}}
{{- fail (printf "the chart can't make a role in %s, from kubernetes.namespaces: write the namespace's name in quotes and with no variable, %s" (toJson .) $ownRole) -}}
{{- end -}}
{{- end -}}
{{- $namespaces | uniq | toJson -}}
{{- end -}}

{{/* Stops the install where the API server would refuse the gateway, which would then find no Service. */}}
{{- define "trunkline.checkDiscovery" -}}
{{- if and (include "trunkline.needsToken" .) (not (include "trunkline.serviceAccount" .)) -}}
{{- fail "config has `kubernetes`, so the pods need permission to read Services: set rbac.create=true, or set serviceAccountName to an account that may get, list and watch them" -}}
{{- end -}}
{{- end -}}
