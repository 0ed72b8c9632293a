{{- $several := gt (int .Values.replicas) 1 -}}
{{- $database := .Values.database -}}
{{- if and $several (not $database.secretName) -}}
  {{- fail "several replicas need a database to share. Set database.secretName to a Secret in muster-system that holds a postgresql:// URL, or set replicas=1" -}}
{{- end -}}
{{- if and $database.secretName .Values.volume -}}
  {{- fail "a hub with a database keeps nothing on a volume. Remove volume, or database.secretName" -}}
{{- end -}}

{{- $objects := include "muster.objects" . | fromJson -}}

{{- $settings := (get $objects "ConfigMap/hub-settings").data -}}
{{- $_ := set $settings "addresses" (join " " .Values.addresses) -}}
{{- $_ = set $settings "existingCA" (toString .Values.existingCA) -}}

{{- with $service := get $objects "Service/muster-hub" -}}
  {{- $values := $.Values.service -}}
  {{- $_ = set $service.spec "type" $values.type -}}
  {{- with $values.annotations -}}
    {{- $_ = set $service.metadata "annotations" . -}}
  {{- end -}}
  {{- if and $values.class (eq $values.type "LoadBalancer") -}}
    {{- $_ = set $service.spec "loadBalancerClass" $values.class -}}
  {{- end -}}
  {{- if and $values.nodePort (ne $values.type "ClusterIP") -}}
    {{- $_ = set (first $service.spec.ports) "nodePort" $values.nodePort -}}
  {{- end -}}
{{- end -}}

{{- with get $objects "Deployment/muster-hub" -}}
  {{- range .spec.template.spec.volumes -}}
    {{- if and $.Values.volume (eq .name "data") -}}
      {{- $_ = mergeOverwrite (unset . "emptyDir") $.Values.volume -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- with get $objects "Deployment/muster-hub" -}}
  {{- $_ = set .spec "replicas" $.Values.replicas -}}
  {{- if $database.secretName -}}
    {{- include "muster.useDatabase" (list $database .spec) -}}
  {{- end -}}
  {{- if $several -}}
    {{- include "muster.spread" .spec -}}
  {{- end -}}
{{- end -}}
{{- if or .Values.external (not $several) -}}
  {{- $_ = unset $objects "PodDisruptionBudget/muster-hub" -}}
{{- end -}}

{{- include "muster.print" $objects }}
