image:
  # Required: wherever you have put the image of deploy/Containerfile.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: s3://BUCKET[/PREFIX][?region=R][&endpoint=URL]
blobs: ""

# The chart makes no Secret. Each of these names a key of one that exists.
secrets:
  database: {name: airlock, key: database}
  s3KeyId: {name: airlock, key: s3-key-id}
  s3Secret: {name: airlock, key: s3-secret}
  joinToken: {name: airlock, key: join-token}
  masterKey: {name: airlock, key: master-key}
  adminKey: {name: airlock, key: admin-key}

# These go to every member.
domain: localhost
leaseSeconds: 15
allowPrivate: []
# "::" where pods have IPv6 addresses.
listenAddress: 0.0.0.0
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

api:
  replicas: 2
  # Labels of machines. Add topology.kubernetes.io/zone only if every machine has it.
  spreadOver: [kubernetes.io/hostname]
  # A Secret of type kubernetes.io/tls. With it the port takes only HTTPS.
  tlsSecret: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  extraArgs: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []

service:
  type: ClusterIP
  port: 8080
  annotations: {}

node:
  # Without it, a node that has no KVM exits. Emulation is not a security boundary.
  allowEmulation: false
  # On each machine. It is the node's identity, so two releases cannot share it.
  dataDir: /var/lib/airlock
  pool: 4
  # A ReadWriteMany claim that exists, for volumes. Without one, a volume lies on one machine, and
  # keeps its sandboxes there.
  volumeClaim: ""
  # Such as 48G. The default is 7/8 of the machine's, whatever else runs there.
  maxMemory: ""
  # A node gives up on its drain after 30 minutes.
  terminationGracePeriodSeconds: 1860
  # How long an update waits, for a new pod to join and try its VMM, before it ends the next.
  minReadySeconds: 60
  # On a machine that is shared, request maxMemory and a little more.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  extraArgs: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []

networkPolicy:
  enabled: false
  # Who may call the API, as a NetworkPolicy's `from`. Empty means anyone.
  clients: []
