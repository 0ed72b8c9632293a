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

{{/*
An upgrade deletes what drops out of a release unless the live object says to keep it, and a CRD that
someone has put in place of ours does not. So the ServiceAccount notes which CRDs the release holds.
*/}}
{{- define "muster.trackDefinition" -}}
  {{- $account := (first .).metadata -}}
  {{- $definition := index . 1 -}}
  {{- $name := $definition.metadata.name -}}
  {{- $note := printf "definitions.muster.dev/%s" $name -}}
  {{- if last . -}}
    {{- $_ := set $account "annotations" (set (default dict $account.annotations) $note "held") -}}
  {{- else if dig "metadata" "annotations" $note "" (lookup "v1" "ServiceAccount" $account.namespace $account.name) -}}
    {{- $found := lookup $definition.apiVersion $definition.kind "" $name -}}
    {{- if and $found (ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" $found) "keep") -}}
      {{- $step := printf "kubectl annotate --overwrite crd %s helm.sh/resource-policy=keep" $name -}}
      {{- fail (printf "the CRD %s has been replaced, and Helm would delete it. First run: %s" $name $step) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
