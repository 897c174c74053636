# A key that ends in From refers to a Secret in the release's namespace, as {name: SECRET, key: KEY}.
# The chart takes no secret by value.

# Your build of deploy/Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

# For the worker.
temporal:
  # HOST:PORT. KEDA connects from its own namespace, so give a Service's full name.
  address: ""
  namespace: default
  apiKeyFrom: {}
  # An API key, and any key below this one, turn TLS on too.
  tls: false
  serverName: ""
  caFrom: {}
  certFrom: {}
  keyFrom: {}

# For the worker, the webhook and the agent.
nats:
  # One or more URLs, separated by commas. Those with a password or token go in urlFrom.
  url: ""
  urlFrom: {}
  credsFrom: {}
  caFrom: {}
  certFrom: {}
  keyFrom: {}

worker:
  enabled: true
  # With KEDA, the most.
  replicas: 2
  # Workload identity, for the cloud that this cluster runs on.
  identity:
    awsRoleArn: ""
    azureClientId: ""
    azureTenantId: ""
    googleServiceAccount: ""
  # Names a kubeconfig context for this very cluster, and gives the worker's ServiceAccount a roll's rights in it.
  localContext: ""
  # A kubeconfig with contexts for other clusters. The image has no credential plugins.
  kubeconfigFrom: {}
  notify:
    urlFrom: {}
    format: ""
  # From here on, the keys are Kubernetes' own. The webhook and the agent take them too.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

webhook:
  enabled: false
  replicas: 2
  # It needs the shared secret, or both Pub/Sub keys, or all three.
  secretFrom: {}
  pubsub:
    audience: ""
    serviceAccount: ""
  resources:
    requests: {cpu: 10m, memory: 128Mi}

agent:
  enabled: false
  resources:
    requests: {cpu: 10m, memory: 128Mi}

# A roll's rights in this cluster.
rbac:
  # Who a worker is when it comes with its cloud's credentials, such as {kind: Group, name: poolroll}.
  subjects: []
  # For onDrainTimeout: force, and poolroll node force.
  forceDelete: false
  # For secondReplica: true.
  secondReplica: false
  # For a file that rolls Karpenter's NodePools. A NodeClaim launches a machine, and its deletion ends one.
  karpenter: false
  # For upgradeControlPlane: true, which reads the API server's metrics.
  controlPlane: false
  # Where hooks may run. Whoever can start an upgrade can then run a pod under any service account there.
  hookNamespaces: []
  # For poolroll hpa.
  federatedHpa: false

# Scales the worker to zero. It needs KEDA 2.17 or later.
keda:
  enabled: false
  # HOST:PORT of NATS's monitoring endpoint, and the account that has poolroll's streams.
  natsMonitor: ""
  natsMonitorHttps: false
  natsAccount: $G
  # Seconds.
  pollingInterval: 10
  # Seconds since work last waited. A busy worker has no backlog, so make it longer than most rolls.
  cooldownPeriod: 3600
  extraTriggers: []
