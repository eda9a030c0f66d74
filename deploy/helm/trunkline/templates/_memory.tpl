{{/*
The config's text, followed by the sections of configDefaults that it lacks, and by `store`. They are added only if the
result reads as the same config plus those sections, which it doesn't for JSON, flow style or an indented document.
*/}}
{{- define "trunkline.config" -}}
{{- $text := toString .Values.config -}}
{{- $given := fromYaml $text -}}
{{- $wanted := fromYaml $text -}}
{{- $added := dict -}}
{{- $sections := deepCopy (.Values.configDefaults | default dict) -}}
{{- if include "trunkline.store" . -}}
{{- $_ := set $sections "store" "${TRUNKLINE_STORE_URL}" -}}
{{- end -}}
{{- range $key, $section := $sections -}}
{{- if and $section (not (hasKey $given $key)) -}}
{{- $_ := set $added $key $section -}}
{{- $_ := set $wanted $key $section -}}
{{- end -}}
{{- end -}}
{{- if and $added (not $given.Error) -}}
{{- $longer := printf "%s\n# From the chart's configDefaults.\n%s\n" (trimSuffix "\n" $text) (toYaml $added) -}}
{{- if eq (toJson (fromYaml $longer)) (toJson $wanted) -}}
{{- $text = $longer -}}
{{- end -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/* A count, a size of the gateway's or a Kubernetes quantity, as a whole number. Empty if it is none of them. */}}
{{- define "trunkline.amount" -}}
{{- $text := toString . | lower | nospace -}}
{{- $number := regexFind "^[0-9]+(\\.[0-9]+)?(e\\+?[0-9]+)?" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- $unit := get $units (trimPrefix $number $text | trimSuffix "b") -}}
{{- if and $number $unit -}}
{{- mulf $number $unit | int64 -}}
{{- end -}}
{{- end -}}

{{/* Says so if the gateway's bound on its memory is over the container's limit, or can't be worked out. */}}
{{- define "trunkline.memoryWarning" -}}
{{- with ((.Values.resources).limits).memory -}}
{{- $config := include "trunkline.config" $ | fromYaml -}}
{{- /* The fallbacks are the gateway's own defaults. */ -}}
{{- $buffered := ($config.limits).max_buffered | default "1GiB" | include "trunkline.amount" -}}
{{- $connections := ($config.limits).max_connections | default 50000 | include "trunkline.amount" -}}
{{- $inFlight := ($config.limits).max_in_flight | default 10000 | include "trunkline.amount" -}}
{{- $cache := ($config.cache).max_size | default "256MiB" | include "trunkline.amount" -}}
{{- $memory := include "trunkline.amount" . -}}
{{- $mebibyte := 1048576 -}}
{{- $need := add (mul (add 64 192) $mebibyte) (mul 32768 (add $connections $inFlight)) $cache (div (mul 5 $buffered) 4) -}}
{{- if or $config.Error (not (and $buffered $connections $inFlight $cache $memory)) -}}
the chart can't read the config's limits, so it can't tell whether they fit resources.limits.memory ({{ . }}).
Check them against "Memory" in docs/deployment.md.
{{- else if gt $need (int64 $memory) -}}
under load this config may take {{ divf $need $mebibyte | ceil | int64 }}Mi, and a pod is killed at {{ . }}.
Raise resources.limits.memory, or lower limits.max_buffered, limits.max_connections, limits.max_in_flight
or cache.max_size in the config. See "Memory" in docs/deployment.md.
{{- end -}}
{{- end -}}
{{- end -}}
