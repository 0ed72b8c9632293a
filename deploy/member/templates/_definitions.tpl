{{/* Whether a CRD is absent or this release's own. Refuses a cluster whose own would not do. */}}
{{- define "muster.ownsDefinition" -}}
  {{- $wanted := last . -}}
  {{- $name := $wanted.metadata.name -}}
  {{- $found := lookup $wanted.apiVersion $wanted.kind "" $name -}}
  {{- if dig "metadata" "deletionTimestamp" "" $found -}}
    {{- fail (printf "the CRD %s is being deleted. Try again when it is gone" $name) -}}
  {{- end -}}

  {{- /* Helm's annotations would still be there after someone has applied their own over it. */ -}}
  {{- $ours := false -}}
  {{- range dig "metadata" "managedFields" list $found -}}
    {{- if and (hasPrefix "helm" .manager) (hasKey (dig "fieldsV1" "f:spec" dict .) "f:versions") -}}
      {{- $ours = include "muster.madeBy" (list (first $) $found) -}}
    {{- end -}}
  {{- end -}}

  {{- if or (not $found) $ours -}}
    true
  {{- else -}}
    {{- $served := dict -}}
    {{- range $found.spec.versions -}}
      {{- $_ := set $served .name .served -}}
    {{- end -}}
    {{- $version := (first $wanted.spec.versions).name -}}
    {{- if not (get $served $version) -}}
      {{- $cause := printf "the CRD %s does not serve %s, and is not Muster's to change" $name $version -}}
      {{- fail (printf "%s. Upgrade it the way it was installed, or set enableServices=false" $cause) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
