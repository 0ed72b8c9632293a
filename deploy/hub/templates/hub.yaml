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

{{- include "muster.print" $objects }}
