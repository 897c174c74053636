clusters:
  - name: east
    cloud: eks
    version: 1.34
    metrics: true
    deprecatedAPIs: [{group: example.com, version: v1beta1, resource: widgets, removedRelease: 1.35}]
    pools: [{name: apps, nodes: 3, zones: 3}]
    manifests: [workloads.yaml]
