{{- $objects := include "muster.objects" . | fromJson -}}

{{- with get $objects "Deployment/muster-agent" -}}
  {{- $container := first .spec.template.spec.containers -}}
  {{- if ne $.Values.invitationSecret "invitation" -}}
    {{- $flag := printf "--invitation-secret=%s" $.Values.invitationSecret -}}
    {{- $_ := set $container "args" (append $container.args $flag) -}}
  {{- end -}}
{{- end -}}

{{- /* The objects of manifests/grants.yaml are filled in, or left out. */ -}}
{{- if .Values.allowRead -}}
  {{- $role := get $objects "ClusterRole/muster-agent-read" -}}
  {{- $rules := list -}}
  {{- range .Values.allowRead | uniq | sortAlpha -}}
    {{- $parts := splitList "." . -}}
    {{- $kind := dict "apiGroups" (list (rest $parts | join ".")) "resources" (list (first $parts)) -}}
    {{- $rules = append $rules (merge $kind (first $role.rules)) -}}
  {{- end -}}
  {{- $_ := set $role "rules" $rules -}}
{{- else -}}
  {{- $objects = omit $objects "ClusterRole/muster-agent-read" "ClusterRoleBinding/muster-agent-read" -}}
{{- end -}}
{{- range $kind := list "Role" "RoleBinding" -}}
  {{- $key := printf "%s/muster-agent-deliver" $kind -}}
  {{- range $.Values.allowNamespaces -}}
    {{- $copy := get $objects $key | deepCopy -}}
    {{- $_ := set $copy.metadata "namespace" . -}}
    {{- $_ := set $objects (printf "%s/%s" $key .) $copy -}}
  {{- end -}}
  {{- $_ := unset $objects $key -}}
{{- end -}}
{{- if not .Values.allowApply -}}
  {{- $_ := unset $objects "ClusterRoleBinding/muster-agent-apply" -}}
{{- end -}}
{{- range $key, $object := $objects -}}
  {{- if eq (get $object.metadata.labels "muster.dev/grant") "services" -}}
    {{- $wanted := $.Values.enableServices -}}
    {{- if eq $object.kind "CustomResourceDefinition" -}}
      {{- $wanted = and $wanted (include "muster.ownsDefinition" (list $.Release $object)) -}}
      {{- include "muster.trackDefinition" (list (get $objects "ServiceAccount/muster-agent") $object $wanted) -}}
    {{- end -}}
    {{- if not $wanted -}}
      {{- $_ := unset $objects $key -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- include "muster.print" $objects }}
