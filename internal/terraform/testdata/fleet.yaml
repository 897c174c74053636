# See what it would do with: poolroll plan -f THIS_FILE
apiVersion: poolroll/v1
kind: Upgrade
name: my-fleet
# This brings the nodes to their control plane's version. Or write a version, such as "1.36".
# For patches and new node images within each pool's own minor, write {version: latestPatch}.
target: {version: controlPlane}
# A cluster or a pool may override each of these.
defaults:
  maxSurge: 10%
  drainTimeout: 30m
# A cluster with no list of pools has all of them upgraded.
clusters:
  - name: main-aks
    aks: {subscription: 00000000-0000-0000-0000-000000000000, resourceGroup: Shop, cluster: main}
    pools:
      - name: system
        maxSurge: 10%
      # undrainable_node_behavior is Cordon. The nearest to it is onDrainTimeout: quarantine.
      - name: apps
        maxSurge: 3
        drainTimeout: 1h30m
        soak: 5m
      - name: spot
    terraform:
      apps: module.pools.azurerm_kubernetes_cluster_node_pool.apps
      spot: module.pools.azurerm_kubernetes_cluster_node_pool.spot
      system: azurerm_kubernetes_cluster.main
  - name: main-gke
    gke: {project: acme, location: europe-west1, cluster: main}
    gkeUpgradeConcurrency: 2
    pools:
      # GKE counts per zone. These are the totals for 2 zones.
      # node_drain_config has no equivalent: budgets are respected until drainTimeout.
      - name: web
        maxSurge: 4
        maxUnavailable: 2
      # GKE counts per zone. These are the totals for 3 zones.
      - name: inline
        maxSurge: 3
      # Its strategy BLUE_GREEN\nkind: Other has no equivalent. The nearest is strategy: replace, with a soak.
      - name: green
    terraform:
      green: module.outer.module.inner.google_container_cluster.main
      inline: module.outer.module.inner.google_container_cluster.main
      web: module.outer.module.inner.google_container_node_pool.web
  # Add a profile or a role under eks, unless your own credentials are for this account. Any other account's are refused.
  - name: east
    eks: {region: us-east-1, cluster: east, account: "111122223333"}
    pools:
      # update_config's max_unavailable, 33%, is how many EKS drains at once. For that pace, write maxSurge: 33%.
      - name: "1.30"
      - name: gpu
    terraform:
      "1.30": module.outer.module.inner.aws_eks_node_group.general
      gpu: module.outer.module.inner.aws_autoscaling_group.gpu
# A target below what a pool runs is a blocker. poolroll rollback still goes back.
allowDowngrade: false

# GKE cluster auto is left out: on Autopilot, Google upgrades the nodes.
