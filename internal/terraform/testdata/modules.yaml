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
  # These tags are left out, since a label cannot have their key or value: Cost Center, owner.
  # Add a profile or a role under eks, unless your own credentials are for this account. Any other account's are refused.
  - name: shop
    labels:
      env: prod
      terraform-aws-modules: eks
      tier: "1"
    eks: {region: eu-west-1, cluster: shop, account: "011122223333"}
    pools:
      - name: web-2026010112000000000000000a
      - name: hardened
      - name: spot
    terraform:
      hardened: module.env["prod"].module.eks.module.eks_managed_node_group["hardened"].aws_launch_template.this[0]
      spot: module.env["prod"].module.eks.module.self_managed_node_group["spot.a"].aws_launch_template.this[0]
      web-2026010112000000000000000a: module.env["prod"].module.eks.module.eks_managed_node_group["web"].aws_eks_node_group.this[0]
  # These tags are left out as the cloud's or poolroll's own: goog-terraform-provisioned, poolroll-web.
  - name: search
    labels:
      env: staging
      team: ""
    gke: {project: acme, location: us-east1-b, cluster: search}
    pools:
      - name: default-pool
      - name: web
    terraform:
      default-pool: module.gke.google_container_cluster.primary
      web: module.gke.google_container_node_pool.pools["web"]
  # automatic_upgrade_channel is patch, so AKS may start an upgrade of its own.
  # These tags are left out as the cloud's or poolroll's own: hidden-title.
  - name: billing
    labels:
      Env: Test
    aks: {subscription: s, resourceGroup: g, cluster: billing}
    pools:
      - name: nodepool
      - name: web1f2e
    terraform:
      nodepool: module.aks.azurerm_kubernetes_cluster.main
      web1f2e: module.aks.azurerm_kubernetes_cluster_node_pool.node_pool_create_before_destroy["web"]
  - name: mail
    labels:
      env: prod
    aks: {subscription: s, resourceGroup: g, cluster: mail}
    pools:
      - name: system
        maxSurge: 10%
      - name: web
        maxSurge: 2
        drainTimeout: 45m
    terraform:
      system: module.verified.azapi_update_resource.default_agent_pool
      web: module.verified.module.nodepools["web"].azapi_resource.this[0]
# A target below what a pool runs is a blocker. poolroll rollback still goes back.
allowDowngrade: false
