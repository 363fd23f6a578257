{{- if .Values.networkPolicy.enabled }}
{{- range $role := list "api" "node" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "airlock.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "airlock.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7443}]
      from:
        {{- range list "api" "node" }}
        - podSelector:
            matchLabels:
              {{- include "airlock.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- if eq $role "api" }}
    - ports: [{port: 8080}]
      {{- with $.Values.networkPolicy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
