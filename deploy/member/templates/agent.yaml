{{- $objects := include "muster.objects" . | fromJson -}}

{{- with get $objects "Deployment/muster-agent" -}}
  {{- $container := first .spec.template.spec.containers -}}
  {{- if ne $.Values.invitationSecret "invitation" -}}
    {{- $flag := printf "--invitation-secret=%s" $.Values.invitationSecret -}}
    {{- $_ := set $container "args" (append $container.args $flag) -}}
  {{- end -}}
{{- end -}}

{{- include "muster.print" $objects }}
