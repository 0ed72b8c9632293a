{{/* Changes to the spec of the Deployment. muster_cli/install/hub.py makes the same, and says why. */}}

{{- define "muster.useDatabase" -}}
  {{- $database := first . -}}
  {{- $spec := last . -}}
  {{- $pod := $spec.template.spec -}}
  {{- $container := first $pod.containers -}}
  {{- $args := list -}}
  {{- range $container.args -}}
    {{- if not (hasPrefix "--data-dir=" .) -}}{{- $args = append $args . -}}{{- end -}}
  {{- end -}}
  {{- $_ := set $container "args" $args -}}
  {{- range $key, $holder := dict "volumes" $pod "volumeMounts" $container -}}
    {{- $kept := list -}}
    {{- range get $holder $key -}}
      {{- if ne .name "data" -}}{{- $kept = append $kept . -}}{{- end -}}
    {{- end -}}
    {{- $_ = set $holder $key $kept -}}
  {{- end -}}
  {{- $source := dict "secretKeyRef" (dict "name" $database.secretName "key" $database.key) -}}
  {{- $url := dict "name" "MUSTER_DATABASE_URL" "valueFrom" $source -}}
  {{- $_ = set $container "env" (append (default list $container.env) $url) -}}
  {{- $_ = set $container "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" 5))) -}}
  {{- $pace := dict "maxUnavailable" 0 "maxSurge" 1 -}}
  {{- $_ = set $spec "strategy" (dict "type" "RollingUpdate" "rollingUpdate" $pace) -}}
{{- end -}}

{{- define "muster.spread" -}}
  {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" .selector -}}
  {{- $wishes := list (dict "weight" 100 "podAffinityTerm" $term) -}}
  {{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" $wishes -}}
  {{- $_ := set .template.spec "affinity" (dict "podAntiAffinity" $apart) -}}
{{- end -}}
