{{- $role := list . "node" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "airlock.metadata" $role | nindent 2 }}
spec:
  minReadySeconds: {{ int .Values.node.minReadySeconds }}
  # One node drains at a time, and two pods cannot share a data folder.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "airlock.selector" $role | nindent 6 }}
  template:
    metadata:
      {{- include "airlock.podMetadata" $role | nindent 6 }}
    spec:
      {{- include "airlock.pod" $role | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.node.terminationGracePeriodSeconds }}
      containers:
        - {{- include "airlock.container" $role | nindent 10 }}
            - --drain-on-exit
            - --data-dir={{ .Values.node.dataDir }}
            - --pool={{ int .Values.node.pool }}
            {{- with .Values.node.maxMemory }}
            - --max-memory={{ . }}
            {{- end }}
            {{- if .Values.node.volumeClaim }}
            - --volume-dir=/srv/airlock-volumes
            {{- end }}
            {{- if .Values.node.allowEmulation }}
            - --allow-emulation
            {{- end }}
          {{- include "airlock.probes" "HTTP" | nindent 10 }}
          # No list of capabilities grants /dev/kvm, or cgroups that can be written.
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: keys, mountPath: /etc/airlock/keys, readOnly: true}
            # A claim names its data folder, so that has the same path here as on the machine.
            - {name: data, mountPath: {{ .Values.node.dataDir }}}
            - {name: claims, mountPath: /run/airlock}
            {{- if .Values.node.volumeClaim }}
            - {name: volumes, mountPath: /srv/airlock-volumes}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {{- include "airlock.keys" (list . "joinToken") | nindent 10 }}
        - name: data
          hostPath: {path: {{ .Values.node.dataDir }}, type: DirectoryOrCreate}
        # It keeps the user ids and cgroups of a machine's installations apart.
        - name: claims
          hostPath: {path: /run/airlock, type: DirectoryOrCreate}
        {{- with .Values.node.volumeClaim }}
        - name: volumes
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
