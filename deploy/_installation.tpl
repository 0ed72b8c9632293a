{{/*
What both charts do. Each links to this file.

The objects are those of manifests/, which the muster command installs too. Templates only change
them, so that none is written twice.
*/}}

{{/* The chart's objects as JSON, keyed by "Kind/name", with the values of both charts applied. */}}
{{- define "muster.objects" -}}
  {{- $objects := dict -}}
  {{- range $path, $_ := .Files.Glob "manifests/*.yaml" -}}
    {{- range regexSplit "(?m)^---$" ($.Files.Get $path) -1 -}}
      {{- $object := fromYaml . -}}
      {{- $wanted := true -}}
      {{- if eq $object.kind "Namespace" -}}
        {{- $wanted = include "muster.ownsNamespace" (list $.Release $object.metadata.name) -}}
      {{- else if and $.Values.external (has $object.kind (list "Deployment" "Service")) -}}
        {{- $wanted = false -}}
      {{- else if eq $object.kind "Deployment" -}}
        {{- include "muster.configurePod" (list $.Values $object.spec.template.spec) -}}
      {{- end -}}
      {{- if $wanted -}}
        {{- $_ := set $objects (printf "%s/%s" $object.kind $object.metadata.name) $object -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $objects -}}
{{- end -}}

{{/* Helm refuses an object that it did not make, and makes the release's own namespace itself. */}}
{{- define "muster.ownsNamespace" -}}
  {{- $release := first . -}}
  {{- $name := last . -}}
  {{- if ne $release.Namespace $name -}}
    {{- $found := lookup "v1" "Namespace" "" $name -}}
    {{- if or (not $found) (include "muster.madeBy" (list $release $found)) -}}true{{- end -}}
  {{- end -}}
{{- end -}}

{{- define "muster.madeBy" -}}
  {{- $release := first . -}}
  {{- $notes := dig "metadata" "annotations" dict (last .) -}}
  {{- $sameName := eq (get $notes "meta.helm.sh/release-name") $release.Name -}}
  {{- $samePlace := eq (get $notes "meta.helm.sh/release-namespace") $release.Namespace -}}
  {{- if and $sameName $samePlace -}}true{{- end -}}
{{- end -}}

{{- define "muster.configurePod" -}}
  {{- $values := first . -}}
  {{- $pod := last . -}}
  {{- $container := first $pod.containers -}}
  {{- $hint := "set image=IMAGE to run it in the cluster, or external=true to run it yourself" -}}
  {{- $_ := set $container "image" (required $hint $values.image) -}}
  {{- $_ = mergeOverwrite $container.resources (default dict $values.resources) -}}
  {{- $_ = mergeOverwrite $pod.nodeSelector (default dict $values.nodeSelector) -}}
  {{- with $values.tolerations -}}
    {{- $_ = set $pod "tolerations" . -}}
  {{- end -}}
  {{- range $values.imagePullSecrets -}}
    {{- $_ = set $pod "imagePullSecrets" (append (default list $pod.imagePullSecrets) (dict "name" .)) -}}
  {{- end -}}
  {{- with $values.proxy.httpsProxy -}}
    {{- /* The kubelet expands this, so the pod's own API server is never behind the proxy. */ -}}
    {{- $direct := list "$(KUBERNETES_SERVICE_HOST)" $values.proxy.noProxy | compact | join "," -}}
    {{- $env := default list $container.env -}}
    {{- range $name, $value := dict "HTTPS_PROXY" . "https_proxy" . "NO_PROXY" $direct "no_proxy" $direct -}}
      {{- $env = append $env (dict "name" $name "value" $value) -}}
    {{- end -}}
    {{- $_ = set $container "env" $env -}}
  {{- end -}}
{{- end -}}

{{- define "muster.print" -}}
{{- range . }}
---
{{ toYaml . }}
{{- end }}
{{- end -}}
