{{- define "airlock.name" -}}
{{ contains "airlock" .Release.Name | ternary .Release.Name (print .Release.Name "-airlock") | trunc 58 | trimSuffix "-" }}
{{- end }}

{{/* Those that depend on the role take (list $ ROLE). */}}
{{- define "airlock.selector" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "airlock.metadata" -}}
{{- $top := first . -}}
name: {{ include "airlock.name" $top }}-{{ last . }}
namespace: {{ $top.Release.Namespace | quote }}
labels:
  {{- include "airlock.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $top.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $top.Release.Service }}
{{- end }}

{{/* No version is among a pod's labels, or each new chart would drain every node. */}}
{{- define "airlock.podMetadata" -}}
labels:
  {{- include "airlock.selector" . | nindent 2 }}
{{- with (get (first .).Values (last .)).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "airlock.pod" -}}
{{- $own := get (first .).Values (last .) -}}
automountServiceAccountToken: false
{{- /* Every AIRLOCK_ variable is read as a flag, and Services would add some. */}}
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") (default dict $own.nodeSelector) | toYaml | nindent 2 }}
{{- range $field := list "priorityClassName" "affinity" "tolerations" }}
{{- with get $own $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* It ends in the list of arguments, for the role to add its own. */}}
{{- define "airlock.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ print $values.image.repository ":" (default (first .).Chart.AppVersion $values.image.tag) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with (get $values (last .)).resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
ports:
  - {name: http, containerPort: 8080}
  - {name: peer, containerPort: 7443}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - name: MEMBER_NAME
    valueFrom: {fieldRef: {fieldPath: {{ eq (last .) "node" | ternary "spec.nodeName" "metadata.name" }}}}
  {{- range $variable, $secret := dict "AIRLOCK_DATABASE" "database" "AWS_ACCESS_KEY_ID" "s3KeyId" "AWS_SECRET_ACCESS_KEY" "s3Secret" }}
  - name: {{ $variable }}
    valueFrom: {secretKeyRef: {{ get $values.secrets $secret | toJson }}}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
args:
  - serve
  - --role={{ last . }}
  - --name=$(MEMBER_NAME)
  - --listen=[{{ $values.listenAddress }}]:8080
  - --peer-listen=[{{ $values.listenAddress }}]:7443
  - --advertise=[$(POD_IP)]:7443
  - {{ print "--blobs=" $values.blobs | quote }}
  - --domain={{ $values.domain }}
  - --lease={{ int $values.leaseSeconds }}
  - --join-token=/etc/airlock/keys/joinToken
  {{- range $values.allowPrivate }}
  - {{ print "--allow-private=" . | quote }}
  {{- end }}
  {{- range concat (default list $values.extraArgs) (default list (get $values (last .)).extraArgs) }}
  - {{ quote . }}
  {{- end }}
{{- end }}

{{/* Takes (list $ KEY...), and shows the pod no other key of a Secret. */}}
{{- define "airlock.keys" -}}
{{- $secrets := (first .).Values.secrets -}}
name: keys
projected:
  defaultMode: 0440
  sources:
    {{- range $file := rest . }}
    {{- with get $secrets $file }}
    - secret:
        name: {{ quote .name }}
        items: [{key: {{ quote .key }}, path: {{ $file }}}]
    {{- end }}
    {{- end }}
{{- end }}

{{/* Takes the scheme. None asks /readyz, which fails while there is no room for a sandbox.
A node's start may take hours, if it has to move its data folder into the loop file. */}}
{{- define "airlock.probes" -}}
{{- $ask := dict "path" "/healthz" "port" "http" "scheme" . | toJson -}}
startupProbe: {httpGet: {{ $ask }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 10800}
readinessProbe: {httpGet: {{ $ask }}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
livenessProbe: {httpGet: {{ $ask }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
{{- end }}
